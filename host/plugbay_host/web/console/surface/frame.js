// A plugin's page, in its sandbox, under a heading that says whose it is.

import { api, path } from "../core/api.js";
import { fill, h, morph } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { byRevision, poll, refresh } from "../core/live.js";
import { pluginLink } from "../core/routes.js";
import { button, heading, load, notice, toggle } from "../ui/widgets.js";
import { pageTitle } from "./known-pages.js";
import { relay } from "./relay.js";

export function pinSwitch({ plugin, name, pinned }) {
  const save = (pinned) => api.put(path`/plugins/${plugin}/pages/${name}`, { pinned }).finally(refresh);
  return h("label", { class: "check muted" }, t("In the sidebar"), toggle(t("In the sidebar"), pinned, save));
}

export async function framePage(view) {
  const [plugin, name] = view.args;
  const replaced = new AbortController();
  const signal = AbortSignal.any([view.signal, replaced.signal]);
  const frame = await api.post(path`/plugins/${plugin}/pages/${name}/frames`, undefined, signal);
  signal.addEventListener("abort", () => api.delete(path`/frames/${frame.id}`).catch(() => {}));

  // Without allow-same-origin its origin is opaque. Forms may fire `submit`, but its policy sends them nowhere.
  const sandbox = "allow-scripts allow-forms";
  const title = pageTitle(frame.page);
  const iframe = h("iframe", { class: "plugin-frame", title, sandbox, referrerpolicy: "no-referrer", src: frame.url });
  const top = h("div", { class: "stack" });
  const reload = () => (replaced.abort(), load(view, framePage));

  function draw(page) {
    const owner = [t("A page of the plugin"), " ", h("a", { href: pluginLink(plugin) }, plugin)];
    const changed = page ? t("The plugin has a new version.") : t("The plugin does not serve this page at present.");
    // Reloading unasked would lose what the operator has typed.
    const isStale = page?.generation !== frame.page.generation;
    morph(
      top,
      heading(title, owner, page && pinSwitch(page)),
      isStale && notice(page ? "info" : "warn", changed, null, button(t("Reload the page"), reload)),
    );
  }

  document.title = `${title} · Plugbay`;
  relay(iframe, frame, signal);
  draw(frame.page);
  view.root.classList.add("framed");
  fill(view.root, top, iframe);
  const isThis = (page) => page.plugin === plugin && page.name === name;
  await poll("/pages", signal, (pages) => draw(pages.find(isThis)), byRevision);
}
