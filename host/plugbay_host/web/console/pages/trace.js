// What ran for one message, as a waterfall.

import { path } from "../core/api.js";
import { fill, h, morph } from "../core/dom.js";
import { milliseconds, moment } from "../core/format.js";
import { t } from "../core/i18n.js";
import { poll } from "../core/live.js";
import { pluginLink } from "../core/routes.js";
import { componentType } from "../ui/names.js";
import { badge, empty, load, muted, padded, panel, subline } from "../ui/widgets.js";

export function outcome(trace) {
  if (trace.duration_ms === null) return badge(t("Running"), "info");
  if (trace.error) return badge(t("Failed"), "bad");
  if (trace.stopped_at) return badge(t("Dropped"), "warn");
  return trace.consumed ? badge(t("Handled"), "good") : badge(t("Passed on"));
}

/** `show(id)` follows a trace, to which observers and the agent may yet add steps. */
export function tracePanel(signal) {
  const body = h("div");
  let shown = new AbortController();

  function show(id) {
    shown.abort();
    shown = new AbortController();
    if (!id)
      return fill(
        body,
        empty("route", t("No message chosen"), t("A trace shows what ran for a message, and for how long.")),
      );
    const view = { root: body, signal: AbortSignal.any([signal, shown.signal]) };
    load(view, () => poll(path`/traces/${id}`, view.signal, (trace) => morph(body, waterfall(trace))));
  }

  return { node: panel(t("Trace"), body), show };
}

function waterfall(trace) {
  const end = Math.max(
    trace.duration_ms ?? 0,
    ...trace.steps.map((step) => step.start_ms + (step.duration_ms ?? 0)),
    0.01,
  );
  const about = [trace.nickname || trace.user_id, moment(trace.time), milliseconds(trace.duration_ms)];
  return [
    padded(
      h(
        "div",
        { class: "split" },
        h("div", {}, h("div", { class: "quoted" }, trace.text), subline(about.join(" · "))),
        outcome(trace),
      ),
      trace.stopped_at &&
        h("p", { class: "warn" }, t("It was dropped at {point}.", { point: trace.stopped_at })),
      trace.error && h("p", { class: "reason bad" }, trace.error),
      !trace.steps.length && muted(t("No hook, command or tool ran for it.")),
    ),
    h(
      "ol",
      { class: "steps" },
      trace.steps.map((step) => stepRow(step, end)),
    ),
    trace.steps_left_out > 0 &&
      padded(muted(t("{count} more steps were not kept.", { count: trace.steps_left_out }))),
  ];
}

function stepRow(step, end) {
  const share = (ms) => `${((100 * ms) / end).toFixed(1)}%`;
  const isCommand = step.type === "COMMAND";
  const tone = step.error ? "bad" : step.stopped && !isCommand ? "warn" : "";
  const style = { left: share(step.start_ms), width: share(step.duration_ms ?? end - step.start_ms) };
  const where = step.plugin
    ? [h("a", { href: pluginLink(step.plugin) }, step.plugin), ` #${step.generation}`]
    : "Plugbay";
  return h(
    "li",
    { style: { "--depth": Math.min(step.depth, 4) } },
    h(
      "div",
      { class: "split" },
      h(
        "div",
        {},
        h("strong", {}, step.name),
        " ",
        badge(componentType(step.type)),
        subline(where, step.point && ` · ${step.point}`),
      ),
      h(
        "span",
        { class: "number" },
        step.duration_ms === null ? t("Running") : milliseconds(step.duration_ms),
      ),
    ),
    h("div", { class: "track" }, h("span", { class: tone, style })),
    h(
      "div",
      { class: "chips" },
      step.changed.length > 0 && badge(t("Changed {keys}", { keys: step.changed.join(", ") }), "info"),
      step.stopped &&
        (isCommand ? badge(t("Took the message"), "good") : badge(t("Stopped the message"), "warn")),
    ),
    step.error && h("p", { class: "reason bad" }, step.error),
  );
}
