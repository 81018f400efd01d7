// Finding a plugin: in the market, at a URL, or in a zip.

import { api, path } from "../core/api.js";
import { fill, h, morph } from "../core/dom.js";
import { matches } from "../core/format.js";
import { t } from "../core/i18n.js";
import { watch } from "../core/live.js";
import { pluginLink } from "../core/routes.js";
import { icon } from "../ui/icons.js";
import {
  action,
  badge,
  button,
  empty,
  heading,
  load,
  muted,
  notice,
  padded,
  panel,
  searchBox,
  subline,
  textBox,
  webLink,
} from "../ui/widgets.js";
import { consent, stageUpload } from "./consent.js";

const PAGE_SIZE = 24;

export function installPage({ root, signal }) {
  const failure = h("div");
  async function install(staging) {
    fill(failure);
    try {
      await consent(await staging);
    } catch (error) {
      fill(failure, notice("bad", t("Nothing was installed"), error.message));
      failure.scrollIntoView({ block: "nearest" });
    }
  }

  const results = h("div", { class: "padded" });
  const search = searchBox(t("Search the market"));
  const showMarket = (fresh) =>
    load({ root: results, signal }, (view) => market(view, search, install, fresh));
  fill(
    root,
    heading(t("Install"), t("You see what a plugin asks for before any of its code runs.")),
    failure,
    h("div", { class: "columns" }, fromSource(install), fromZip(install)),
    panel(
      t("Market"),
      results,
      search,
      button(t("Refresh"), () => showMarket(true), { icon: "reload" }),
    ),
  );
  showMarket(false);
}

function fromSource(install) {
  const source = textBox(t("Git URL, zip URL or folder"), { required: true, class: "grow" });
  const ref = textBox(t("Branch or tag"), { size: 12 });
  const onsubmit = action(() =>
    install(api.post("/installs", { source: source.value.trim(), ref: ref.value.trim() || null })),
  );
  return panel(
    t("From a URL"),
    padded(h("form", { class: "controls", onsubmit }, source, ref, button(t("Review")))),
  );
}

function fromZip(install) {
  // The input covers the zone, so a file that is dropped there is chosen.
  const onchange = action(async ({ target }) => {
    if (target.files.length) await install(stageUpload(target.files[0]));
    target.value = "";
  });
  const input = h("input", { type: "file", accept: ".zip", onchange });
  return panel(
    t("From a file"),
    padded(h("label", { class: "drop" }, icon("upload"), t("Choose a zip, or drop it here"), input)),
  );
}

async function market({ root, signal }, search, install, fresh) {
  const index = await api.get(path`/market?refresh=${fresh}`, signal);
  let installed = new Map();
  let limit = PAGE_SIZE;

  function entry({ id, plugin_id, name, version, author, description, repository, compatible }) {
    const have = installed.get(plugin_id);
    const get = () => install(api.post("/installs", { source: `market:${id}` }));
    const label = have ? t("Upgrade") : t("Install");
    const isNewer = !have || version.localeCompare(have.version ?? "", "en", { numeric: true }) > 0;
    const offer =
      isNewer && button(label, get, { disabled: !index.can_install, "aria-label": `${label} ${name}` });
    return h(
      "li",
      { key: id },
      h(
        "div",
        {},
        h("h3", {}, webLink(repository, name)),
        subline([author, version].filter(Boolean).join(" · ")),
      ),
      h("p", { title: description }, description),
      h(
        "div",
        { class: "controls" },
        compatible ? offer : badge(t("For an older MaiBot")),
        have && h("a", { href: pluginLink(plugin_id) }, t("Installed")),
      ),
    );
  }

  function draw() {
    const found = index.plugins.filter((each) =>
      matches(
        search.value,
        each.id,
        each.plugin_id,
        each.name,
        each.description,
        each.author,
        each.keywords,
        each.categories,
      ),
    );
    const more = button(t("Show more"), () => draw((limit += PAGE_SIZE)));
    const howTo = t(
      "To allow it, set allow_remote = true under [install] in plugbay.toml, and restart Plugbay.",
    );
    morph(
      root,
      !index.can_install && notice("info", [t("Installing from the network is off."), " ", muted(howTo)]),
      index.stale && notice("warn", t("This is an old copy of the market"), index.stale),
      found.length
        ? h("ul", { class: "market" }, found.slice(0, limit).map(entry))
        : empty("search", t("Nothing matches")),
      found.length > limit && more,
    );
  }

  search.oninput = () => draw((limit = PAGE_SIZE));
  await watch(signal, ({ plugins }) => {
    installed = new Map(plugins.map(({ id, status }) => [id, status]));
    draw();
  });
}
