// This browser's preferences and session, and the named tokens.

import { api, logOut, path } from "../core/api.js";
import { fill, h, morph } from "../core/dom.js";
import { moment } from "../core/format.js";
import { t } from "../core/i18n.js";
import { poll, refresh } from "../core/live.js";
import { prefer, preference } from "../core/preferences.js";
import { ask, toast } from "../ui/dialogs.js";
import {
  action,
  button,
  heading,
  muted,
  notice,
  padded,
  panel,
  select,
  subline,
  textBox,
} from "../ui/widgets.js";

// A new language draws the page anew, and its menu should keep the focus.
let justChosen = null;

export async function settingsPage({ root, signal }) {
  const focused = justChosen;
  const tokens = h("ul", { class: "rows" });
  await poll("/tokens", signal, (all) => morph(tokens, all.map(tokenRow)));
  const browser = h(
    "ul",
    { class: "rows" },
    choice("language", t("Language"), [
      ["en", "English"],
      ["zh-CN", "中文"],
    ]),
    choice("theme", t("Theme"), [
      ["light", t("Light")],
      ["dark", t("Dark")],
    ]),
    h(
      "li",
      {},
      h("div", {}, t("Session"), subline(t("It lasts 12 hours, or until Plugbay stops."))),
      button(t("Log out"), logOut),
    ),
  );
  fill(
    root,
    heading(t("Settings")),
    panel(t("This browser"), browser),
    panel(t("Tokens"), [newToken(), tokens]),
  );
  if (focused) document.getElementById(focused)?.focus();
}

function choice(name, label, options) {
  function onchange({ target }) {
    justChosen = name;
    prefer(name, target.value);
    justChosen = null;
  }
  const control = select([["auto", t("As the browser")], ...options], {
    id: name,
    value: preference(name),
    onchange,
  });
  return h("li", {}, h("label", { for: name }, label), control);
}

function newToken() {
  const name = textBox(t("Name"), { required: true, maxlength: 40 });
  const scope = select(
    [
      ["metrics", "/metrics"],
      ["mcp", "/mcp"],
    ],
    { "aria-label": t("Opens") },
  );
  const made = h("div");
  const onsubmit = action(async () => {
    const { token } = await api.post("/tokens", { name: name.value.trim(), scope: scope.value });
    const copy = button(t("Copy"), () =>
      navigator.clipboard.writeText(token).then(() => toast(t("Copied."))),
    );
    fill(made, notice("good", t("Copy it now. It is not shown again."), token, copy));
    name.value = "";
    await refresh();
  });
  return padded(
    muted(
      t(
        "A token lets Prometheus read the metrics, or an outside agent call tools over MCP. It opens nothing else.",
      ),
    ),
    h(
      "form",
      { class: "controls", onsubmit },
      name,
      scope,
      button(t("Create token"), null, { icon: "plus" }),
    ),
    made,
  );
}

function tokenRow({ name, scope, created_at }) {
  const revoke = () =>
    ask({
      title: t("Revoke {name}?", { name }),
      body: h("p", {}, t("Whatever uses this token loses its access at once.")),
      confirm: t("Revoke"),
      danger: true,
      work: () => api.delete(path`/tokens/${name}`).finally(refresh),
    });
  return h(
    "li",
    { key: name },
    h("div", {}, name, subline(`/${scope} · ${moment(created_at)}`)),
    button(t("Revoke"), revoke),
  );
}
