// Who changed what.

import { api, path } from "../core/api.js";
import { fill, h, morph } from "../core/dom.js";
import { matches, moment } from "../core/format.js";
import { t } from "../core/i18n.js";
import { pluginLink } from "../core/routes.js";
import { actionName } from "../ui/names.js";
import { badge, button, empty, heading, padded, panel, searchBox, subline, table } from "../ui/widgets.js";

const PAGE_SIZE = 100;

export async function auditPage({ root, signal }) {
  const body = h("div");
  const search = searchBox(t("Filter entries"), draw);
  const entries = [];
  let hasOlder;

  async function fetchOlder() {
    const before = entries.length ? path`&before=${entries.at(-1).time}` : "";
    const older = await api.get(`/audit?count=${PAGE_SIZE}${before}`, signal);
    entries.push(...older);
    hasOlder = older.length === PAGE_SIZE;
    draw();
  }

  function draw() {
    const shown = entries.filter((entry) =>
      matches(search.value, actionName(entry.action), ...Object.values(entry)),
    );
    const titles = [t("Time"), t("Action"), t("Plugin"), t("By")];
    morph(
      body,
      shown.length ? table(titles, shown.map(row), "stacked audit") : empty("list", t("No entries")),
      hasOlder && padded(button(t("Show more"), fetchOlder)),
    );
  }

  await fetchOlder();
  fill(
    root,
    heading(t("Audit log"), t("Who changed what, from the console, the command line or chat.")),
    panel(t("Entries"), body, search),
  );
}

function row({ time, action, plugin, detail, error, via, actor }) {
  return h(
    "tr",
    {},
    h("td", { class: "muted fit" }, moment(time)),
    h(
      "td",
      {},
      h("span", { title: action }, actionName(action)),
      error && [" ", badge(t("Failed"), "bad")],
      detail && subline(detail),
      error && h("p", { class: "reason muted" }, error),
    ),
    h("td", { class: "fit" }, plugin && h("a", { href: pluginLink(plugin) }, plugin)),
    h("td", { class: "muted fit" }, [via, actor].filter(Boolean).join(" · ")),
  );
}
