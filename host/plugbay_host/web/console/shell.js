// The frame around every page: the sidebar, and the page that the address names.

import { h, morph } from "./core/dom.js";
import { t } from "./core/i18n.js";
import { follow, watch } from "./core/live.js";
import { currentPath } from "./core/routes.js";
import { PAGES, sidebarLinks } from "./navigation.js";
import { followPages, pinnedLinks } from "./surface/known-pages.js";
import { icon } from "./ui/icons.js";
import { empty, load, notice } from "./ui/widgets.js";

export function shell(root, signal) {
  const nav = h("nav", { "aria-label": t("Main") });
  const foot = h("footer");
  const outage = h("div", { class: "outage" });
  const main = h("main", { tabindex: -1 });
  const skip = h("button", { class: "skip", onclick: () => main.focus() }, t("Skip to content"));
  const brand = h(
    "a",
    { class: "brand", href: "#/" },
    h("img", { src: "/console/icon.svg", alt: "" }),
    "Plugbay",
  );
  root.replaceChildren(
    skip,
    h("aside", { class: "sidebar" }, brand, nav, foot),
    h("div", { class: "stage" }, outage, main),
  );

  let latest = null;
  let page = new AbortController();
  let pageKey = null;

  function drawSidebar() {
    morph(nav, [...sidebarLinks(latest), ...pinnedLinks()].map(sidebarLink));
  }

  function navigate() {
    const [name = "", ...args] = currentPath();
    const found = PAGES.find((each) => each.path === name);
    // Within one page, such as among a plugin's tabs, the page follows the address by itself.
    const key = JSON.stringify([name, args.slice(0, found?.ownArguments ?? args.length)]);
    drawSidebar();
    if (key === pageKey) return;
    page.abort();
    page = new AbortController();
    const view = { root: h("div", { class: "page" }), signal: AbortSignal.any([signal, page.signal]), args };
    main.replaceChildren(view.root);
    if (pageKey !== null) main.focus({ preventScroll: true });
    pageKey = key;
    scrollTo(0, 0);
    document.title = found ? `${found.title(args)} · Plugbay` : "Plugbay";
    if (found) load(view, found.show);
    else view.root.append(empty("search", t("There is no such page"), h("a", { href: "#/" }, t("Overview"))));
  }

  follow(signal, (error) => {
    morph(
      outage,
      error && notice("bad", t("Plugbay does not answer. What you see may be out of date. Trying again…")),
    );
    const state = h("span", { class: `state ${error ? "bad" : "good"}` }, error ? t("Offline") : t("Live"));
    morph(foot, state, latest && h("span", {}, `v${latest.version}`));
  });
  watch(signal, (overview) => {
    latest = overview;
    drawSidebar();
  });
  followPages(signal, drawSidebar);
  addEventListener("hashchange", navigate, { signal });
  navigate();
}

function sidebarLink({ href, title, icon: name, count, current }) {
  return h(
    "a",
    { key: href, href, "aria-current": current && "page" },
    name instanceof Node ? name : icon(name),
    h("span", { class: "label" }, title),
    count > 0 && h("span", { class: "count", title: t("Needs attention") }, count),
  );
}
