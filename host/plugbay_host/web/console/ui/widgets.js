// The small parts that pages are made of. A tone is "good", "warn", "bad", "info" or "".

import { fill, h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { toast } from "./dialogs.js";
import { icon } from "./icons.js";

/** A handler that marks its control as busy while `work` runs, and tells of a failure. */
export function action(work) {
  return async (event) => {
    if (event.type === "submit") event.preventDefault();
    const control = event.submitter ?? event.currentTarget;
    // Disabling it instead would drop the focus.
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    try {
      await work(event);
    } catch (error) {
      toast(error.message, "bad");
    } finally {
      control.ariaBusy = null;
    }
  };
}

/** Without `work` it submits its form. */
export function button(label, work, { icon: name, ...attributes } = {}) {
  const behaviour = work ? { type: "button", onclick: action(work) } : { type: "submit" };
  return h("button", { ...behaviour, ...attributes }, name && icon(name), label);
}

export function iconButton(name, label, work) {
  return button(null, work, { icon: name, class: "quiet square", "aria-label": label, title: label });
}

/** A switch that takes effect at once, and goes back if `save` fails. */
export function toggle(label, checked, save) {
  const onchange = action(async ({ target }) => {
    const wanted = target.checked;
    target.checked = await save(wanted).then(
      () => wanted,
      (error) => (toast(error.message, "bad"), !wanted),
    );
  });
  return h("input", { type: "checkbox", role: "switch", "aria-label": label, checked, onchange });
}

/** `options` are pairs of value and text. */
export function select(options, attributes) {
  return h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { key: value, value }, text)),
  );
}

export function textBox(label, attributes) {
  return h("input", {
    "aria-label": label,
    placeholder: label,
    autocomplete: "off",
    spellcheck: "false",
    ...attributes,
  });
}

export const searchBox = (label, oninput) => textBox(label, { type: "search", oninput });
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);
export const muted = (...text) => h("span", { class: "muted" }, text);
export const subline = (...text) => h("div", { class: "subline" }, text);
export const chips = (texts) =>
  texts.length
    ? h(
        "span",
        { class: "chips" },
        texts.map((text) => h("code", {}, text)),
      )
    : null;
export const controls = (...children) => h("div", { class: "controls" }, children);
export const padded = (...children) => h("div", { class: "padded" }, children);

export function webLink(url, ...children) {
  const attributes = { href: url, target: "_blank", rel: "noopener noreferrer" };
  return /^https?:\/\//i.test(url) ? h("a", attributes, children) : h("span", {}, children);
}

export function heading(title, subtitle, ...tools) {
  const words = h("div", {}, h("h1", {}, title), subtitle && h("p", { class: "muted" }, subtitle));
  return h("header", { class: "heading" }, words, controls(tools));
}

export function panel(title, body, ...tools) {
  const header = h("header", {}, h("h2", {}, title), controls(tools));
  return h("section", { class: "panel", "aria-label": title }, header, body);
}

/** `columns` are titles, or attributes with a `title`. */
export function table(columns, rows, className) {
  const head = columns.map((column) => {
    const { title, ...attributes } = typeof column === "string" ? { title: column } : column;
    return h("th", { scope: "col", ...attributes }, title);
  });
  return h("table", { class: className }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows));
}

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(pairs) {
  const rows = pairs
    .filter(([, value]) => value)
    .map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return h("dl", { class: "facts" }, rows);
}

export function notice(tone, title, detail, ...tools) {
  const words = h(
    "div",
    {},
    h("div", { class: "title" }, title),
    detail && h("div", { class: "reason" }, detail),
  );
  const mark = icon({ good: "check", info: "info" }[tone] ?? "alert");
  return h(
    "div",
    { class: `notice ${tone}`, role: tone === "bad" ? "alert" : null },
    mark,
    words,
    controls(tools),
  );
}

export function empty(name, title, ...advice) {
  return h("div", { class: "empty" }, icon(name), h("strong", {}, title), h("p", {}, advice));
}

/** Runs `show(view)`, with a placeholder until it fills `view.root`, and a way to retry if it fails. */
export async function load(view, show) {
  fill(
    view.root,
    h("div", { key: "loading", class: "loading", role: "status", "aria-label": t("Loading…") }),
  );
  try {
    await show(view);
  } catch (error) {
    if (view.signal.aborted) return;
    const retry = button(t("Try again"), () => load(view, show));
    fill(view.root, notice("bad", t("This could not be loaded"), error.message, retry));
  }
}
