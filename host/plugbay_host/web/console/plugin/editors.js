// A control for each kind of field. Each takes the field, its value, `set`, and attributes that label it.

import { parseExactly, toJson } from "../core/api.js";
import { fill, h, newId } from "../core/dom.js";
import { localized, t } from "../core/i18n.js";
import { button, controls, iconButton, select } from "../ui/widgets.js";
import { isSecret, isTable, same } from "./draft.js";

export const editor = (field, value, set, attributes) =>
  editorFor(field, value)(field, value, set, attributes);

/** Optionals, unions and bare containers all come as "string", so the value has a say too. */
function editorFor(field, value) {
  const sample = value ?? field.default;
  if (isSecret(value)) return secret;
  if (Array.isArray(field.choices) && field.choices.length)
    return field.multiple || Array.isArray(sample) ? multiple : choice;
  if (field.type === "boolean" || typeof sample === "boolean") return onOff;
  if (field.type === "array" || Array.isArray(sample)) return field.ui_type === "json" ? json : list;
  if (field.type === "object" || isTable(sample)) return json;
  if (field.secret || [field.ui_type, field.input_type].includes("password")) return secret;
  return isNumeric(field) || ["number", "bigint"].includes(typeof sample) ? number : text;
}

const isNumeric = (field) => ["integer", "number"].includes(field.type);
const wantsLines = (field) => [field.ui_type, field.input_type].includes("textarea");
const placeholderOf = (field) => localized(field, "placeholder") || String(field.example ?? "");
const toNumber = (digits) =>
  /^-?\d+$/.test(digits) && !Number.isSafeInteger(+digits) ? BigInt(digits) : Number(digits);

function onOff(_field, value, set, attributes) {
  const onchange = ({ target }) => set(target.checked);
  return h("input", { ...attributes, type: "checkbox", role: "switch", checked: Boolean(value), onchange });
}

function text(field, value, set, attributes) {
  const shown = String(value ?? "");
  const isLong = wantsLines(field) || shown.includes("\n") || shown.length > 80;
  return h(isLong ? "textarea" : "input", {
    ...attributes,
    value: shown,
    rows: isLong && (field.rows ?? 3),
    placeholder: placeholderOf(field),
    maxlength: field.max_length,
    pattern: field.pattern,
    spellcheck: "false",
    // An optional that is left empty is not set at all.
    oninput: ({ target }) =>
      set(target.value === "" && field.default === null && !field.required ? undefined : target.value),
  });
}

function number(field, value, set, attributes) {
  const { min, max } = field;
  const isWhole = field.type === "integer";
  const input = h("input", {
    ...attributes,
    type: "number",
    min,
    max,
    step: isWhole ? 1 : "any",
    value: value ?? "",
  });
  const hasSlider = field.ui_type === "slider" && Number.isFinite(min) && Number.isFinite(max);
  const step = field.step ?? (isWhole ? 1 : (max - min) / 100);
  // The box beside it does the same for keyboards and screen readers.
  const slider =
    hasSlider && h("input", { type: "range", min, max, step, value, tabindex: -1, "aria-hidden": "true" });
  input.placeholder = placeholderOf(field);
  input.oninput = () => {
    if (slider) slider.value = input.value;
    set(input.value === "" ? undefined : toNumber(input.value));
  };
  if (slider) slider.oninput = () => set(Number((input.value = slider.value)));
  const range =
    (Number.isFinite(min) || Number.isFinite(max)) &&
    h("span", { class: "subline" }, `${min ?? ""} … ${max ?? ""}`);
  return controls(slider, input, range);
}

const optionsOf = (field, chosen) => {
  const known = field.choices.map((each) =>
    isTable(each) ? [each.value, each.label ?? each.value] : [each, each],
  );
  const strays = chosen.filter((value) => !known.some(([each]) => same(each, value)));
  return [...known, ...strays.map((value) => [value, value])].map(([value, label]) => [
    value,
    String(label ?? ""),
  ]);
};

function choice(field, value, set, attributes) {
  const options = optionsOf(field, [value]);
  return select(
    options.map(([, label], index) => [index, label]),
    {
      ...attributes,
      value: options.findIndex(([each]) => same(each, value)),
      onchange: ({ target }) => set(options[target.value][0]),
    },
  );
}

function multiple(field, value, set, attributes) {
  let chosen = [value ?? []].flat();
  const boxes = optionsOf(field, chosen).map(([option, label]) => {
    const onchange = ({ target }) =>
      set((chosen = target.checked ? [...chosen, option] : chosen.filter((each) => each !== option)));
    return h(
      "label",
      { class: "check" },
      h("input", { type: "checkbox", checked: chosen.includes(option), onchange }),
      label,
    );
  });
  return h("div", { ...attributes, role: "group", class: "controls" }, boxes);
}

/** The page never has a stored secret: only a mark that, sent back, keeps it. */
function secret(field, value, set, attributes) {
  let untouched = isSecret(value) ? value : "";
  // A password box would drop the line breaks of a private key.
  const input = h(wantsLines(field) ? "textarea" : "input", {
    ...attributes,
    type: !wantsLines(field) && "password",
    spellcheck: "false",
    class: "grow",
    autocomplete: "new-password",
    value: untouched ? "" : (value ?? ""),
    placeholder: untouched ? t("Set. Type to replace it.") : placeholderOf(field) || t("Not set"),
    oninput: () =>
      set(
        input.value === ""
          ? untouched
          : isNumeric(field) && /^\d+$/.test(input.value)
            ? toNumber(input.value)
            : input.value,
      ),
  });
  const clear = button(t("Clear"), () => {
    [untouched, input.value, input.placeholder] = ["", "", t("Not set")];
    set(isNumeric(field) ? undefined : "");
    input.focus();
    clear.remove();
  });
  return controls(input, untouched && clear);
}

function json(_field, value, set, attributes) {
  function oninput({ target }) {
    try {
      const parsed = target.value.trim() ? parseExactly(target.value) : undefined;
      target.setCustomValidity("");
      set(parsed);
    } catch (error) {
      target.setCustomValidity(t("This is not valid JSON: {reason}", { reason: error.message }));
      set(target.value);
    }
  }
  return h("textarea", {
    ...attributes,
    class: "code",
    rows: 3,
    spellcheck: "false",
    value: toJson(value ?? {}, 2),
    oninput,
  });
}

function list(field, value, set, attributes) {
  const items = [...[value ?? []].flat()];
  const node = h("div", { ...attributes, role: "group", class: "items" });
  const shape = isTable(field.item_fields)
    ? Object.entries(field.item_fields).filter(([, each]) => isTable(each))
    : [];
  const types = { number: "number", boolean: "boolean", object: "object" };
  // A list of lists or of dicts says that it holds strings.
  const model = [items[0], field.default?.[0]].find((each) => each !== undefined && !isSecret(each));
  const type =
    types[field.item_type] ??
    (isTable(model) ? "object" : Array.isArray(model) ? "array" : types[typeof model]);
  const itemField = { type, secret: field.secret || items.some(isSecret), placeholder: placeholderOf(field) };

  function blank() {
    if (shape.length) return Object.fromEntries(shape.map(([key, each]) => [key, each.default ?? undefined]));
    return { number: 0, boolean: false, object: {}, array: [] }[type] ?? "";
  }

  function item(each, index) {
    const label = t("Item {number}", { number: index + 1 });
    const update = (changed) => set([...Object.assign(items, { [index]: changed ?? blank() })]);
    const control =
      shape.length && isTable(each)
        ? record(shape, each, update)
        : editor(itemField, each, update, { "aria-label": label });
    const remove = iconButton("close", t("Remove item {number}", { number: index + 1 }), () =>
      resize(() => items.splice(index, 1)),
    );
    remove.disabled = items.length <= (field.min_items ?? 0);
    return h("div", { class: "item", "data-key": index }, control, remove);
  }

  function resize(change, focusLast) {
    change();
    set([...items]);
    draw();
    const last = focusLast && node.lastChild.previousSibling.querySelector("input, select, textarea, button");
    (last || node.lastChild).focus();
  }

  function draw() {
    const disabled = items.length >= (field.max_items ?? Infinity);
    fill(
      node,
      items.map(item),
      button(t("Add"), () => resize(() => items.push(blank()), true), { icon: "plus", disabled }),
    );
  }

  draw();
  return node;
}

function record(shape, value, set) {
  const rows = shape.map(([key, field]) => {
    const id = newId();
    const update = (changed) => set((value = { ...value, [key]: changed }));
    const label = h("label", { id: `${id}-label`, for: id }, localized(field, "label") || key);
    return h(
      "div",
      { "data-key": key },
      label,
      editor(field, value[key] ?? field.default, update, { id, "aria-labelledby": label.id }),
    );
  });
  return h("div", { class: "record" }, rows);
}
