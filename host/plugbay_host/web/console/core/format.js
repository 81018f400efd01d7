// Figures and times, for people.

import { language } from "./i18n.js";

export const NONE = "–";

const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en");
const orNone = (format) => (value) => (value === null || value === undefined ? NONE : format(value));

export const count = orNone(whole.format);
export const rate = orNone((value) => `${short.format(value)}/s`);
export const percent = orNone((value) => `${value.toFixed(1)}%`);

export const bytes = orNone((value) => {
  const step = [0, 1, 2].find((each) => value < 1000 * 1024 ** each) ?? 3;
  return `${short.format(value / 1024 ** step)} ${["B", "KiB", "MiB", "GiB"][step]}`;
});

export const milliseconds = orNone((value) =>
  value < 1000 ? `${short.format(value.toFixed(2))} ms` : `${short.format(value / 1000)} s`,
);

export const clock = (seconds) =>
  new Date(seconds * 1000).toLocaleTimeString(language(), { hourCycle: "h23" });

export function moment(seconds) {
  const day = new Date(seconds * 1000).toLocaleDateString(language(), { month: "short", day: "numeric" });
  return `${day} ${clock(seconds)}`;
}

/** Whether each word of a search is in one of the texts. */
export function matches(search, ...texts) {
  const all = texts.join(" ").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => all.includes(word));
}
