// The config form. The plugin judges every change before it is saved.

import { api, parseExactly, path, request } from "../core/api.js";
import { fill, h, newId } from "../core/dom.js";
import { localized, t } from "../core/i18n.js";
import { refresh, watch } from "../core/live.js";
import { ask, toast } from "../ui/dialogs.js";
import { action, button, controls, empty, iconButton, notice, subline } from "../ui/widgets.js";
import { Draft, isSecret, same } from "./draft.js";
import { editor } from "./editors.js";
import { controllerOf, sectionsOf } from "./form-schema.js";

// By plugin. Changes wait here while the operator looks at another tab.
const unsaved = new Map();

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

export async function configTab({ root, signal, id }) {
  const call = async (method, body) =>
    parseExactly(await (await request(method, path`/plugins/${id}/config`, body)).text());

  let shown;

  function show(config, draft = new Draft(config.values)) {
    shown = { config, draft };
    const sections = sectionsOf(config.form, config.values);
    const isUnreadable = config.revision === "";
    const afresh = button(
      t("Start from the defaults"),
      async () => (await setAside(id)) && show(await call("GET")),
    );
    const notices = [
      config.error &&
        notice("bad", t("The config cannot be changed here"), config.error, isUnreadable && afresh),
      config.warnings.map((warning) => notice("warn", t("Warning"), warning)),
    ];
    if (!sections.length || config.error)
      return fill(root, notices, !config.error && empty("sliders", t("It has no settings")));

    const rows = [];
    const status = h("span", { role: "status" });
    const failure = h("div");
    const bar = h("div", { class: "savebar" });

    function changed() {
      if (draft.size) unsaved.set(id, { config, draft });
      else unsaved.delete(id);
      status.textContent = draft.size
        ? t("Unsaved changes: {count}", { count: draft.size })
        : t("No changes");
      bar.classList.toggle("dirty", draft.size > 0);
      for (const row of rows) row.update();
    }

    function showAnew(latest) {
      const focusedInBar = bar.contains(document.activeElement);
      const focusedRow = rows.findIndex((row) => row.node.contains(document.activeElement));
      show(latest);
      const place = focusedInBar
        ? root.querySelector(".savebar")
        : root.querySelectorAll(".field")[focusedRow];
      place?.querySelector("input, select, textarea, .primary")?.focus({ preventScroll: true });
    }

    function refuse(error) {
      const faults = error.details?.fields ?? [{ path: [], message: error.message }];
      const unplaced = faults.filter((fault) => !rows.some((row) => row.blame(fault)));
      const reasons = unplaced.map(({ path, message }) =>
        [path.join("."), message].filter(Boolean).join(": "),
      );
      fill(failure, notice("bad", t("Nothing was saved"), reasons.join("\n")));
      root.querySelector("[aria-invalid]")?.focus();
    }

    async function save() {
      fill(failure);
      for (const row of rows) row.absolve();
      if (!draft.size || !rows.every((row) => row.isValid())) return;
      const saved = await call("PATCH", { values: draft.patch(), revision: config.revision }).catch(refuse);
      if (!saved) return;
      showAnew(saved);
      toast(t("Saved."));
      await refresh();
    }

    const panels = sections.map((section) => {
      const own = section.fields
        .filter((field) => !field.hidden)
        .map((field) => fieldRow(field, controllerOf(field, section, sections), draft, changed));
      const groups = [...Map.groupBy(own, (row) => row.group)];
      rows.push(...groups.flatMap(([, members]) => members));
      const title = localized(section, "title") || section.name;
      return h(
        "details",
        { class: "panel", open: !section.collapsed },
        h("summary", {}, h("h2", {}, title), subline(localized(section, "description"))),
        groups.map(([group, members]) => [
          group && h("h3", { class: "group" }, group),
          members.map((row) => row.node),
        ]),
      );
    });
    const discard = button(t("Discard"), async () => showAnew(await call("GET")));
    fill(
      bar,
      failure,
      h("div", { class: "split" }, status, controls(discard, button(t("Save"), null, { class: "primary" }))),
    );
    const form = h("form", { class: "page", novalidate: true, onsubmit: action(save) }, panels, bar);
    fill(root, notices, h("div", { class: "config" }, form, panels.length > 2 && contents(panels)));
    changed();
  }

  root.append(
    h(
      "p",
      { class: "subline patience" },
      t("A plugin that is not running is started to ask for its form, which may install its packages."),
    ),
  );
  const { config, draft } = unsaved.get(id) ?? { config: await call("GET") };
  if (signal.aborted) return;
  show(config, draft);

  // Enabling a plugin may write to its file, and so may a new version.
  async function catchUp() {
    const latest = await call("GET");
    const isInUse = signal.aborted || root.contains(document.activeElement);
    if (isInUse || latest.revision === shown.config.revision) return;
    if (shown.draft.rebase(latest.values)) show(latest, shown.draft);
  }

  // Changes that have waited may have been made to an older file.
  let generation = draft && "unknown";
  watch(signal, ({ plugins }) => {
    const now = plugins.find((each) => each.id === id)?.status.generation;
    if (generation !== undefined && generation !== now) catchUp().catch(() => {});
    generation = now;
  });
}

function setAside(id) {
  return ask({
    title: t("Start from the defaults?"),
    body: h("p", {}, t("The unreadable config.toml is kept beside the new one, under another name.")),
    confirm: t("Start from the defaults"),
    work: () => api.post(path`/plugins/${id}/config/set-aside`).finally(refresh),
  });
}

function contents(panels) {
  const jump = (panel) => () => {
    panel.open = true;
    panel.firstChild.focus({ preventScroll: true });
    panel.scrollIntoView();
  };
  const links = panels.map((panel) =>
    button(panel.querySelector("h2").textContent, jump(panel), { class: "quiet" }),
  );
  return h("nav", { "aria-label": t("Sections") }, links);
}

function fieldRow(field, controller, draft, changed) {
  const id = newId();
  const title = localized(field, "label") || field.name;
  const hint = localized(field, "hint") || String(field.description ?? "");
  const valueOf = (each) => draft.get(each.path) ?? each.default ?? undefined;
  const slot = h("fieldset", { disabled: Boolean(field.disabled) });
  const problem = h("p", { id: `${id}-problem`, class: "problem bad" });
  const attributes = { id, "aria-labelledby": `${id}-label`, "aria-describedby": `${id}-hint ${problem.id}` };

  function set(value) {
    draft.set(field.path, value, field.default);
    absolve();
    changed();
  }

  function absolve() {
    problem.textContent = "";
    for (const control of slot.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  }

  function mark(control, message) {
    problem.textContent = [problem.textContent, message].filter(Boolean).join("\n");
    node.hidden = false;
    node.closest("details").open = true;
    if (control) control.ariaInvalid = "true";
  }

  const draw = () => fill(slot, editor(field, valueOf(field), set, attributes));
  const reset = iconButton("back", t("Reset to the default"), () => {
    set(field.default);
    draw();
    slot.querySelector("input, select, textarea, button")?.focus();
  });
  const label = h("label", { id: `${id}-label`, for: id, title: field.path.join(".") }, title);
  const words = h(
    "div",
    {},
    label,
    field.required && h("span", { class: "bad", title: t("Required") }, " *"),
  );
  words.append(h("div", { id: `${id}-hint`, class: "subline" }, hint !== title && hint));
  const node = h("div", { class: "field" }, words, h("div", {}, slot, problem), reset);
  draw();

  return {
    node,
    group: field.group ? String(field.group) : "",
    absolve,
    update() {
      const [value, wanted] = [valueOf(field), field.depends_value ?? null];
      const isMet = (actual) =>
        wanted === null ? Boolean(actual) : [wanted].flat().some((each) => same(each, actual));
      node.hidden = Boolean(controller) && !isMet(valueOf(controller)) && !problem.textContent;
      node.classList.toggle("edited", draft.has(field.path));
      reset.hidden =
        (field.default ?? null) === null ||
        Boolean(field.disabled) ||
        isSecret(value) ||
        same(value, field.default);
    },
    /** What the browser can tell by itself, such as JSON that does not parse. */
    isValid() {
      const control = draft.has(field.path) && slot.querySelector(":is(input, textarea):invalid");
      if (!control) return true;
      mark(control, control.validationMessage);
      control.focus();
      return false;
    },
    /** Shows the plugin's complaint here, if it is about this field or something in it. */
    blame({ path, message }) {
      if (!field.path.every((key, index) => key === path[index])) return false;
      const inner = path.slice(field.path.length);
      const place = inner.reduce(
        (at, key) => at.querySelector(`[data-key="${CSS.escape(key)}"]`) ?? at,
        slot,
      );
      const where = inner.map((key) =>
        typeof key === "number" ? t("Item {number}", { number: key + 1 }) : key,
      );
      mark(place.querySelector("input, select, textarea, button"), [...where, message].join(": "));
      return true;
    },
  };
}
