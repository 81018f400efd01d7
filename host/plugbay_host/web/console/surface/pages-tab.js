// A plugin's pages, each with its way in and its pin.

import { h, morph } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { byRevision, poll } from "../core/live.js";
import { controls, empty, panel } from "../ui/widgets.js";
import { pinSwitch } from "./frame.js";
import { pageIcon, pageLink, pageTitle } from "./known-pages.js";

export function pagesTab({ root, signal, id }) {
  function row(page) {
    const name = h("span", { class: "chips" }, pageIcon(page), h("strong", {}, pageTitle(page)));
    const open = h("a", { class: "button", href: pageLink(page) }, t("Open"));
    return h("li", { key: page.name }, name, controls(pinSwitch(page), open));
  }

  function draw(pages) {
    const rows = pages.filter((page) => page.plugin === id).map(row);
    morph(root, rows.length ? panel(t("Pages"), h("ul", { class: "rows" }, rows)) : empty("file", t("No pages")));
  }

  return poll("/pages", signal, draw, byRevision);
}
