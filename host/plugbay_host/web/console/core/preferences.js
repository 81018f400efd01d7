// Language and theme. Each follows the browser until it is chosen.

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** Fires `language` and `theme`, once the page's root has the new one. */
export const preferenceEvents = new EventTarget();

export const preference = (name) => localStorage.getItem(`plugbay.${name}`) ?? "auto";

export function prefer(name, value) {
  localStorage.setItem(`plugbay.${name}`, value);
  apply(name);
}

function apply(changed) {
  const chosen = (name, fallback) => (preference(name) === "auto" ? fallback : preference(name));
  const root = document.documentElement;
  root.lang = chosen("language", navigator.language.startsWith("zh") ? "zh-CN" : "en");
  root.dataset.theme = chosen("theme", systemIsDark.matches ? "dark" : "light");
  preferenceEvents.dispatchEvent(new Event(changed));
}

systemIsDark.addEventListener("change", () => apply("theme"));
apply("theme");
