// A plugin's log, live. It follows the end unless the operator has scrolled up.

import { path, stream } from "../core/api.js";
import { fill, h, saveAs } from "../core/dom.js";
import { clock, matches } from "../core/format.js";
import { t } from "../core/i18n.js";
import { button, empty, panel, searchBox, select } from "../ui/widgets.js";

const LEVELS = ["debug", "info", "warning", "error", "critical"];
const TONES = { warning: "warn", error: "bad", critical: "bad" };
const MAX_ENTRIES = 1000;

export function logsTab({ root, signal, id }) {
  const lines = h("div", {
    class: "log",
    tabindex: 0,
    role: "log",
    "aria-live": "off",
    "aria-label": t("Logs"),
  });
  const nothing = empty(
    "list",
    t("No entries"),
    t("What the plugin logs or prints appears here as it happens."),
  );
  const search = searchBox(t("Filter entries"), () => draw(true));
  const levels = [
    [0, t("All levels")],
    [1, t("Info and above")],
    [2, t("Warnings and errors")],
    [3, t("Errors")],
  ];
  const level = select(levels, { "aria-label": t("Level"), onchange: () => draw(true) });
  let entries = [];
  let frame = null;

  const isWanted = (entry) =>
    Math.max(LEVELS.indexOf(entry.level), 0) >= level.value &&
    matches(search.value, entry.event, entry.source, `#${entry.generation}`);

  function draw(toEnd) {
    const atEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 24;
    const wanted = entries.filter(isWanted).map((entry) => (entry.node ??= line(entry)));
    const kept = new Set(wanted);
    for (const node of [...lines.children]) if (toEnd || !kept.has(node)) node.remove();
    lines.append(...(wanted.length ? wanted.filter((node) => !node.parentNode) : [nothing]));
    if (toEnd || atEnd) lines.scrollTop = lines.scrollHeight;
  }

  function onItems(added) {
    entries = [...entries, ...added].slice(-MAX_ENTRIES);
    frame ??= requestAnimationFrame(() => {
      frame = null;
      draw(false);
    });
  }

  function download() {
    const text = entries
      .filter(isWanted)
      .map((entry) => `${entry.time} ${entry.level} #${entry.generation} ${entry.event}\n`);
    saveAs(`${id}.log`, new Blob(text));
  }

  fill(root, panel(t("Logs"), lines, search, level, button(t("Download"), download, { icon: "download" })));
  draw(true);
  stream(path`/plugins/${id}/logs/stream?count=${MAX_ENTRIES}`, signal, {
    onItems,
    onOpen: () => (entries = []),
  });
}

function line({ time, level, generation, source, event }) {
  const origin = ["stdout", "stderr", "host"].includes(source) && source;
  return h(
    "div",
    { class: `entry ${TONES[level] ?? ""}` },
    h("time", { datetime: time, title: time }, clock(Date.parse(time) / 1000)),
    h("span", { class: "level" }, level),
    h(
      "span",
      { class: "muted", title: source },
      [generation && `#${generation}`, origin].filter(Boolean).join(" "),
    ),
    h("span", { class: "event" }, event),
  );
}
