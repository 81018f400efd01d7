// The pages that plugins serve at present, and their links in the sidebar.

import { h } from "../core/dom.js";
import { localized } from "../core/i18n.js";
import { byRevision, poll } from "../core/live.js";
import { currentPath, link } from "../core/routes.js";
import { icon } from "../ui/icons.js";

let known = [];

export function followPages(signal, onChange) {
  poll("/pages", signal, (pages) => onChange((known = pages)), byRevision).catch(() => {
    // The shell tells of an outage.
    if (!signal.aborted) setTimeout(followPages, 2000, signal, onChange);
  });
}

export const pageLink = ({ plugin, name }) => link("pages", plugin, name);

export function pageTitle({ title }) {
  if (typeof title === "string") return title;
  const i18n = Object.fromEntries(Object.entries(title).map(([locale, text]) => [locale, { text }]));
  return localized({ i18n, text: title.en ?? Object.values(title)[0] }, "text");
}

export function pageIcon(page) {
  if (page.icon.startsWith("data:image/")) return h("img", { class: "icon", src: page.icon, alt: "" });
  return page.icon ? h("span", { class: "icon emoji", "aria-hidden": "true" }, page.icon) : icon("plug");
}

export function pinnedLinks() {
  const here = link(...currentPath());
  return known
    .filter((page) => page.pinned)
    .map((page) => ({ href: pageLink(page), title: pageTitle(page), icon: pageIcon(page), current: pageLink(page) === here }));
}
