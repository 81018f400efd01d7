// A plugin's Markdown. The daemon parses it into harmless elements.

import { api } from "../core/api.js";
import { h } from "../core/dom.js";
import { webLink } from "./widgets.js";

const MAX_CHARACTERS = 200_000;

export async function markdown(text, signal) {
  const shown = text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS - 1)}…` : text;
  const elements = await api.post("/markdown", { text: shown.toWellFormed() }, signal);
  return h("div", { class: "prose" }, elements.map(build));
}

function build(element) {
  if (typeof element === "string") return element;
  const children = element.children.map(build);
  if (element.tag === "a") return webLink(element.href, children);
  // The page has its own h1 and h2.
  return h(
    element.tag.replace(/^h(\d)$/, (_tag, level) => `h${Math.min(+level + 2, 6)}`),
    {},
    children,
  );
}
