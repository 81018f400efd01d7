// What a plugin may ask of the host, and what its sandbox lets it reach.

import { api, path } from "../core/api.js";
import { fill, h, morph } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { refresh } from "../core/live.js";
import {
  action,
  button,
  chips,
  facts,
  iconButton,
  muted,
  notice,
  padded,
  panel,
  select,
  subline,
  textBox,
  toggle,
} from "../ui/widgets.js";

export async function permissionsTab({ root, signal, id }) {
  const kinds = { read: t("Read a path"), write: t("Write a path"), variables: t("Environment variable") };
  const [gaps, granted, declared] = [h("div"), h("ul", { class: "rows" }), padded()];
  const allow = async (change) => draw(await api.post(path`/plugins/${id}/allow`, change).finally(refresh));

  function grantRow(kind, name) {
    const revoke = iconButton("close", t("Revoke {name}", { name }), () =>
      allow({ [kind]: [name], revoke: true }),
    );
    return h("li", { key: kind + name }, h("div", {}, h("code", {}, name), subline(kinds[kind])), revoke);
  }

  function draw({ grants, unenforced }) {
    morph(
      gaps,
      unenforced.length > 0 &&
        notice("warn", t("This system cannot enforce all of the sandbox"), unenforced.join("\n")),
    );
    const network = toggle(t("Network"), grants.network, (network) => allow({ network }));
    morph(
      granted,
      h("li", {}, h("div", {}, t("Network"), subline(t("Whether it may open connections."))), network),
      Object.keys(kinds).map((kind) => grants[kind].map((name) => grantRow(kind, name))),
    );
    const families = [...Map.groupBy(grants.capabilities, (name) => name.split(".")[0])];
    morph(
      declared,
      muted(
        families.length
          ? t("What it may ask of the host. A version that asks for more waits for your approval.")
          : t("It may ask nothing of the host."),
      ),
      facts([
        ...families.map(([family, names]) => [family, chips(names)]),
        [t("Model providers"), chips(grants.llm_client_types)],
        [t("Instructions for the agent"), chips(grants.instructions)],
        [t("Gateway"), grants.adapter && t("It may connect a chat platform.")],
      ]),
    );
  }

  const kind = select(Object.entries(kinds), { "aria-label": t("Kind of grant") });
  const name = textBox(t("Absolute path, or name"), { required: true, class: "grow" });
  const onsubmit = action(async () => {
    await allow({ [kind.value]: [name.value.trim()] });
    name.value = "";
  });
  const form = padded(
    h("form", { class: "controls", onsubmit }, kind, name, button(t("Grant"))),
    subline(t("Its own folders need no grant. A change restarts the plugin.")),
  );
  draw(await api.get(path`/plugins/${id}/permissions`, signal));
  fill(
    root,
    gaps,
    h("div", { class: "columns" }, panel(t("Sandbox"), [granted, form]), panel(t("Capabilities"), declared)),
  );
}
