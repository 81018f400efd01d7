// Plugins' home cards. Their content is Markdown, or blocks, in whatever shape the plugin gave.

import { fill, h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { poll } from "../core/live.js";
import { pluginLink } from "../core/routes.js";
import { tile } from "../ui/charts.js";
import { markdown } from "../ui/markdown.js";
import { controls, facts, muted, notice, padded, panel, webLink } from "../ui/widgets.js";

const SPANS = { small: 3, medium: 4, large: 6, wide: 8, full: 12 };

const asText = (value) => (typeof value === "object" && value ? JSON.stringify(value) : String(value ?? ""));
const asList = (value) => [value ?? []].flat().filter(Boolean).slice(0, 50);

export function homeCards(signal) {
  const node = h("div", { class: "cards" });
  const draw = async (cards) => fill(node, await Promise.all(cards.map((each) => card(each, signal))));
  poll("/cards", signal, draw).catch((error) =>
    fill(node, notice("bad", t("This could not be loaded"), error.message)),
  );
  return node;
}

async function card({ plugin, title, description, content, link_url, link_label, width }, signal) {
  const blocks = await Promise.all(asList(content).map((each) => block(each, plugin, signal)));
  const more = link_url && controls(cardLink(link_url, link_label || t("Open"), plugin));
  const node = panel(title, padded(description && muted(description), blocks, more), muted(plugin));
  node.style.setProperty("--span", Object.hasOwn(SPANS, width) ? SPANS[width] : SPANS.medium);
  return node;
}

function block(content, plugin, signal) {
  if (typeof content === "string") return markdown(content, signal);
  const text = asText(content.content ?? content.text ?? content);
  switch (content.type) {
    case "markdown":
      return markdown(text, signal);
    case "stat":
      return tile(asText(content.label), asText(content.value), asText(content.description));
    case "key_value":
      return facts(Object.entries(content.entries ?? {}).map(([name, value]) => [name, asText(value)]));
    case "list":
      return h(
        "ul",
        {},
        asList(content.items).map((item) => h("li", {}, asText(item))),
      );
    case "actions":
      return controls(
        asList(content.actions).map(({ url, label }) => cardLink(asText(url), asText(label), plugin)),
      );
    default:
      return h("p", {}, text);
  }
}

/** A path leads within the console. MaiBot's `/plugin-config` is the plugin's config here. */
function cardLink(url, label, plugin) {
  if (!url.startsWith("/")) return webLink(url, label);
  const href = url.startsWith("/plugin-config")
    ? pluginLink(plugin, "config")
    : `#${url.replace(/^\/#/, "")}`;
  return h("a", { href }, label);
}
