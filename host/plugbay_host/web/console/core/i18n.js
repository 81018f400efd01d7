// English is written in place, and is the key to its translation.

import "./preferences.js";
import { CHINESE } from "./zh.js";

export const language = () => document.documentElement.lang;

export function t(english, values = {}) {
  const text = (language() === "zh-CN" && CHINESE[english]) || english;
  return text.replace(/\{(\w+)\}/g, (_match, name) => values[name]);
}

/** A text of a plugin's form in the console's language, if the plugin has it under `en`, `en_US` or the like. */
export function localized(part, key) {
  const normal = (locale) => locale.toLowerCase().replace("_", "-");
  const wanted = normal(language());
  const locales = Object.keys(part.i18n ?? {});
  const locale =
    locales.find((each) => normal(each) === wanted) ??
    locales.find((each) => normal(each).split("-")[0] === wanted.split("-")[0]);
  return String(part.i18n?.[locale]?.[key] ?? part[key] ?? "");
}
