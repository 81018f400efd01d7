// One plugin: its heading, what is wrong with it, and the tab that the address names.

import { api, path } from "../core/api.js";
import { fill, h, morph } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { watch } from "../core/live.js";
import { currentPath, pluginLink } from "../core/routes.js";
import { trouble } from "../pages/attention.js";
import { stateLabel, stateOf } from "../ui/names.js";
import { empty, heading, load, notice } from "../ui/widgets.js";
import { actions } from "./actions.js";
import { tabsOf } from "./tabs.js";

export async function pluginPage({ root, signal, args: [id] }) {
  const top = h("div", { class: "stack" });
  const nav = h("nav", { class: "tabs", "aria-label": t("Plugin") });
  const body = h("div");
  const askAbout = () => api.get(path`/plugins/${id}/about`, signal);
  let about = await askAbout();
  let plugin;
  let tab = new AbortController();

  const currentTab = () => tabsOf(about).find((each) => each.path === (currentPath()[2] ?? ""));

  function draw() {
    const { status } = plugin;
    const line = [
      id,
      status.version,
      status.generation && t("generation {number}", { number: status.generation }),
    ];
    morph(
      top,
      heading(
        [plugin.name, stateLabel(stateOf(status))],
        line.filter(Boolean).join(" · "),
        actions(plugin, about),
      ),
      status.progress && notice("info", status.progress),
      trouble(plugin),
      status.state === "disabled" && status.error && notice("info", status.error),
    );
    const current = currentTab()?.path;
    const links = tabsOf(about).map(({ path, title }) =>
      h("a", { key: path, href: pluginLink(id, path), "aria-current": path === current && "page" }, title),
    );
    morph(nav, links);
  }

  function showTab() {
    const [page, subject, , ...args] = currentPath();
    if (page !== "plugins" || subject !== id || !plugin) return;
    tab.abort();
    tab = new AbortController();
    const view = {
      root: h("div", { class: "page" }),
      signal: AbortSignal.any([signal, tab.signal]),
      id,
      args,
    };
    fill(body, view.root);
    draw();
    nav.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
    load(view, currentTab()?.show ?? (() => fill(view.root, empty("search", t("There is no such page")))));
  }

  await watch(signal, (overview) => {
    const before = plugin;
    plugin = overview.plugins.find((each) => each.id === id);
    if (!plugin)
      return fill(
        root,
        empty("plug", t("This plugin is not installed"), h("a", { href: "#/" }, t("Overview"))),
      );
    if (!before) {
      fill(root, top, nav, body);
      return showTab();
    }
    draw();
    if (before.status.generation === plugin.status.generation) return;
    askAbout().then(
      (latest) => draw((about = latest)),
      () => {},
    );
  });
  addEventListener("hashchange", showTab, { signal });
}
