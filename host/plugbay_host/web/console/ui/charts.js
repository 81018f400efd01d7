// Small charts of the last few minutes. The figure beside each says the same to a screen reader.

import { h } from "../core/dom.js";

const WIDTH = 35;
const HEIGHT = 100;

/** From zero to at least `floor`, so that noise stays flat. The newest value is at the right; null is a gap. */
export function sparkline(series, floor = 1) {
  const values = series.length > 1 ? series : [series[0] ?? null, series[0] ?? null];
  const top = Math.max(floor, ...values) * 1.15;
  const step = WIDTH / (values.length - 1);
  const runs = [[]];
  values.forEach((value, index) => {
    if (value === null) runs.push([]);
    else runs.at(-1).push([(index * step).toFixed(1), Math.round(HEIGHT * (1 - value / top))]);
  });
  const drawn = runs.filter((run) => run.length);
  const line = (run) => `M${run.join("L")}h0`;
  const area = (run) => `${line(run)}V${HEIGHT}H${run[0][0]}z`;
  return h(
    "svg",
    {
      class: values.some(Boolean) ? "spark" : "spark idle",
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      "aria-hidden": "true",
    },
    h("path", { class: "area", d: drawn.map(area).join("") }),
    h("path", { class: "line", d: drawn.map(line).join("") }),
  );
}

export function tile(label, value, note, chart) {
  return h(
    "div",
    { class: "tile" },
    h("div", { class: "muted" }, label),
    h("div", { class: "figure" }, h("strong", {}, value), h("span", { class: "muted" }, note)),
    chart,
  );
}

/** Adds up series that end at the same moment. */
export function total(allSeries) {
  const length = Math.max(0, ...allSeries.map((series) => series.length));
  return Array.from({ length }, (_, index) =>
    allSeries.reduce((sum, series) => sum + (series.at(index - length) ?? 0), 0),
  );
}
