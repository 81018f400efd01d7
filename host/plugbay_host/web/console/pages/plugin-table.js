// Every plugin with its figures, filtered and sorted.

import { h, morph } from "../core/dom.js";
import { NONE, bytes, count, matches, milliseconds, percent, rate } from "../core/format.js";
import { t } from "../core/i18n.js";
import { link, pluginLink } from "../core/routes.js";
import { sparkline } from "../ui/charts.js";
import { stateLabel, stateOf } from "../ui/names.js";
import { empty, panel, searchBox, select, subline, table } from "../ui/widgets.js";

const figures = () => [
  { title: t("Gen."), value: (p) => p.status.generation, format: (n) => (n ? `#${n}` : NONE) },
  {
    title: t("Calls"),
    value: (p) => p.series.calls_per_second.at(-1),
    format: rate,
    chart: ["calls_per_second", 1],
  },
  { title: t("Latency"), value: (p) => p.status.latency_p50_ms, format: milliseconds },
  { title: t("Errors"), value: (p) => p.status.errors, format: count, alarming: true },
  { title: "CPU", value: (p) => p.status.cpu_percent, format: percent, chart: ["cpu_percent", 10] },
  { title: t("Memory"), value: (p) => p.status.memory_bytes, format: bytes, onPhone: true },
];

const cellClass = (column) => (column.onPhone ? "number" : "number wide");

export function pluginTable() {
  const columns = figures();
  const body = h("div");
  const search = searchBox(t("Filter plugins"), () => draw());
  const states = [
    ["", t("All states")],
    ["serving", t("Serving")],
    ["failed", t("Failed")],
    ["disabled", t("Disabled")],
  ];
  const state = select(states, { "aria-label": t("State"), onchange: () => draw() });
  let plugins = [];
  let sortedBy = null;

  function header(column) {
    const onclick = () => {
      sortedBy = sortedBy === column ? null : column;
      draw();
    };
    const title = h("button", { class: "sort", onclick }, column.title);
    return { title, class: cellClass(column), "aria-sort": sortedBy === column && "descending" };
  }

  function draw(latest = plugins) {
    plugins = latest;
    const shown = plugins.filter(
      (p) => matches(search.value, p.id, p.name) && ["", p.status.state].includes(state.value),
    );
    if (sortedBy) shown.sort((a, b) => (sortedBy.value(b) ?? -1) - (sortedBy.value(a) ?? -1));
    const titles = [t("Plugin"), t("State"), ...columns.map(header)];
    if (shown.length)
      morph(
        body,
        table(
          titles,
          shown.map((plugin) => row(plugin, columns)),
          "plugins",
        ),
      );
    else if (plugins.length) morph(body, empty("search", t("Nothing matches")));
    else
      morph(
        body,
        empty("plug", t("No plugins yet"), h("a", { href: link("install") }, t("Install a plugin"))),
      );
  }

  return { node: panel(t("Plugins"), body, search, state), draw };
}

function row(plugin, columns) {
  const { id, name, status, series } = plugin;
  const cells = columns.map((column) => {
    const value = column.value(plugin);
    const chart = column.chart && sparkline(series[column.chart[0]], column.chart[1]);
    const text = h("span", { class: value ? column.alarming && "bad" : "muted" }, column.format(value));
    return h("td", { class: cellClass(column) }, chart, text);
  });
  const detail = subline([name !== id && id, status.version].filter(Boolean).join(" · "));
  return h(
    "tr",
    { key: id },
    h("th", { scope: "row" }, h("a", { href: pluginLink(id) }, name), detail),
    h("td", {}, stateLabel(stateOf(status))),
    cells,
  );
}
