// A plugin's workflows, and the runs of one of them.

import { api, path } from "../core/api.js";
import { fill, h, morph } from "../core/dom.js";
import { milliseconds, moment } from "../core/format.js";
import { t } from "../core/i18n.js";
import { poll, refresh } from "../core/live.js";
import { link } from "../core/routes.js";
import { badge, button, controls, empty, muted, padded, panel, subline } from "../ui/widgets.js";

const AT_A_TIME = 10;

function outcome(state) {
  const [text, tone] = {
    running: [t("Running"), "info"],
    succeeded: [t("Succeeded"), "good"],
    failed: [t("Failed"), "bad"],
    interrupted: [t("Interrupted"), "warn"],
  }[state];
  return badge(text, tone);
}

function stepRow({ id, success, output, duration_ms }) {
  return h(
    "div",
    {},
    h("div", { class: "split" }, h("code", {}, id), muted(milliseconds(duration_ms))),
    h("div", { class: success ? "reason" : "reason bad" }, output),
  );
}

function runRow({ id, started, trigger, generation, state, error, steps }) {
  const cause = { schedule: t("On schedule"), message: t("By a message"), operator: t("By hand") }[trigger];
  const about = subline(`${cause} · ${t("generation {number}", { number: generation })}`);
  return h(
    "li",
    { key: id },
    h("div", { class: "split" }, h("div", {}, h("strong", {}, moment(started)), about), outcome(state)),
    steps.map(stepRow),
    error && steps.every((step) => step.success) && h("p", { class: "reason bad" }, error),
  );
}

export async function workflowsTab({ root, signal, id, args: [named] }) {
  const [{ workflows: names }, offered] = await Promise.all([
    api.get(path`/plugins/${id}/about`, signal),
    api.get("/workflows", signal),
  ]);
  const chosen = named ?? names[0];
  const runsOf = (name) => path`/workflows/${id}/${name}/runs`;
  const history = h("div");
  let runs;
  let shown = AT_A_TIME;

  function row(name) {
    const href = link("plugins", id, "workflows", name);
    const listed = offered.find((each) => each.plugin === id && each.workflow === name);
    const words = h(
      "div",
      {},
      h("div", { class: "chips" }, h("a", { href }, name), listed?.trigger && h("code", {}, listed.trigger)),
      subline(listed?.description),
    );
    function run() {
      location.hash = href;
      return api.post(runsOf(name), {}).finally(refresh);
    }
    return h("li", { key: name }, words, controls(listed ? button(t("Run now"), run) : badge(t("Disabled"))));
  }

  function draw() {
    if (!runs.length) return morph(history, empty("route", t("It has not run yet")));
    const more = runs.length > shown && padded(button(t("Show more"), () => draw((shown += AT_A_TIME))));
    morph(history, h("ol", { class: "steps runs" }, runs.slice(0, shown).map(runRow)), more);
  }

  await poll(runsOf(chosen), signal, (latest) => draw((runs = latest)));
  fill(
    root,
    panel(t("Workflows"), h("ul", { class: "rows" }, names.map(row))),
    panel(t("Runs of {name}", { name: chosen }), history),
  );
}
