// A plugin's form, which may be any dict, as a list of sections whose fields know their place in the file.

import { t } from "../core/i18n.js";
import { isTable, valueAt } from "./draft.js";

// What the SDK calls the section of top-level fields, in every language.
const STOCK_TITLE = "通用设置";

const tables = (parent) => Object.entries(isTable(parent) ? parent : {}).filter(([, each]) => isTable(each));
const inOrder = (parent) => tables(parent).sort(([, a], [, b]) => (a.order ?? 0) - (b.order ?? 0));

export function sectionsOf(form, values) {
  const declared = inOrder(form.sections);
  return (declared.length ? declared : inferred(values))
    .map(([name, section]) => {
      const fields = inOrder(section.fields).map(([key, field]) => ({
        ...field,
        name: key,
        path: [...placeOf(name, key, values), key],
      }));
      return {
        ...section,
        name,
        fields,
        title: section.title === STOCK_TITLE ? t("General") : section.title,
      };
    })
    .filter((section) => section.fields.some((field) => !field.hidden));
}

/** `general` stands for the top level, unless the file has a table of that name. */
function placeOf(section, key, values) {
  if (section === "general") return isTable(values.general) && !Object.hasOwn(values, key) ? [section] : [];
  return valueAt(values, [section]) ? [section] : section.split(".");
}

/** For a plugin that has a config.toml but describes no form. */
function inferred(values) {
  const section = (keys) => ({ fields: Object.fromEntries(keys.map((key) => [key, {}])) });
  const loose = Object.keys(values).filter((key) => !isTable(values[key]));
  return [
    ["general", { ...section(loose), title: STOCK_TITLE }],
    ...tables(values).map(([name, table]) => [name, section(Object.keys(table))]),
  ];
}

/** The field that `depends_on` names: by its dotted path, or as a neighbour. */
export function controllerOf(field, section, sections) {
  if (!field.depends_on) return undefined;
  const all = sections.flatMap((each) => each.fields);
  return (
    section.fields.find((each) => each.name === field.depends_on) ??
    all.find((each) => each.path.join(".") === field.depends_on)
  );
}
