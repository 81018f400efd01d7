// A plugin's figures, what it is, and what became of its generations.

import { path } from "../core/api.js";
import { fill, h, morph } from "../core/dom.js";
import { bytes, count, milliseconds, moment, percent, rate } from "../core/format.js";
import { t } from "../core/i18n.js";
import { poll, watch } from "../core/live.js";
import { sparkline, tile } from "../ui/charts.js";
import { chips, empty, facts, muted, notice, padded, panel, webLink } from "../ui/widgets.js";

export async function summaryTab({ root, signal, id }) {
  const [tiles, warnings, history, described, process] = ["tiles five", "stack", "", "", ""].map((name) =>
    h("div", { class: name }),
  );
  await Promise.all([
    poll(path`/plugins/${id}/timeline`, signal, (events) => morph(history, timeline(events))),
    poll(path`/plugins/${id}/about`, signal, (about) => morph(described, description(about))),
    watch(signal, ({ plugins }) => {
      const plugin = plugins.find((each) => each.id === id);
      if (!plugin) return;
      morph(tiles, figures(plugin));
      morph(
        warnings,
        plugin.status.warnings.map((warning) => notice("warn", t("Warning"), warning)),
      );
      morph(process, processFacts(plugin.status));
    }),
  ]);
  const columns = [panel(t("Generations"), history), panel(t("About"), padded(described, process))];
  fill(root, tiles, warnings, h("div", { class: "columns" }, columns));
}

function figures({ status, series }) {
  const slowest = status.latency_p99_ms !== null && `p99 ${milliseconds(status.latency_p99_ms)}`;
  return [
    tile(
      t("Calls"),
      count(status.calls),
      rate(series.calls_per_second.at(-1) ?? 0),
      sparkline(series.calls_per_second),
    ),
    tile(t("Errors"), count(status.errors), null, sparkline(series.errors_per_second)),
    tile(t("Latency"), milliseconds(status.latency_p50_ms), slowest, sparkline(series.latency_ms)),
    tile("CPU", percent(status.cpu_percent), null, sparkline(series.cpu_percent, 10)),
    tile(t("Memory"), bytes(status.memory_bytes), null, sparkline(series.memory_bytes)),
  ];
}

function description({ description, author, origin, packages, needs_plugins }) {
  const source = origin?.repository ?? origin?.source;
  return [
    description && h("p", { class: "lead" }, description),
    facts([
      [t("Author"), author],
      [t("Source"), origin ? webLink(source, source) : t("Copied in by hand")],
      [t("Commit"), origin?.commit?.slice(0, 12)],
      [t("Packages"), chips(packages)],
      [t("Needs plugins"), chips(needs_plugins)],
    ]),
  ];
}

function processFacts({ folder, pid, workers, restarts, last_crash }) {
  return facts([
    [t("Folder"), folder],
    [t("Process"), pid],
    [t("Workers"), chips(workers)],
    [t("Restarts"), restarts],
    [t("Last crash"), last_crash && h("div", { class: "reason" }, last_crash)],
  ]);
}

function timeline(events) {
  if (!events.length) return empty("list", t("Nothing has happened yet"));
  const kinds = {
    serving: ["good", t("Began serving")],
    load_failed: ["bad", t("Failed to load")],
    crashed: ["bad", t("Crashed")],
    failed: ["bad", t("Failed")],
    inactive: ["warn", t("Inactive")],
    disabled: ["", t("Disabled")],
    stopped: ["", t("Stopped")],
  };
  const items = events.map(({ time, kind, generation, version, reason }) => {
    const [tone, title] = kinds[kind] ?? ["", kind];
    const which = [generation && `#${generation}`, version].filter(Boolean).join(" · ");
    return h(
      "li",
      { key: `${time} ${kind}` },
      h(
        "div",
        { class: "split" },
        h("span", { class: `state ${tone}` }, h("span", {}, title), muted(which)),
        muted(moment(time)),
      ),
      reason && h("p", { class: "reason" }, reason),
    );
  });
  return h("ol", { class: "timeline" }, items);
}
