// Recent messages of every chat, and the trace of the chosen one.

import { fill, h, morph } from "../core/dom.js";
import { clock, matches, milliseconds } from "../core/format.js";
import { t } from "../core/i18n.js";
import { poll } from "../core/live.js";
import { currentPath, link } from "../core/routes.js";
import { empty, heading, panel, searchBox, subline } from "../ui/widgets.js";
import { outcome, tracePanel } from "./trace.js";

export async function messagesPage({ root, signal }) {
  const list = h("div", { class: "messages" });
  const search = searchBox(t("Filter messages"), () => draw());
  const trace = tracePanel(signal);
  let messages = [];

  function draw(latest = messages) {
    messages = latest;
    const shown = messages.filter((m) =>
      matches(search.value, m.text, m.nickname, m.user_id, m.platform, m.group_id),
    );
    if (shown.length) morph(list, shown.map(row));
    else if (messages.length) morph(list, empty("search", t("Nothing matches")));
    else
      morph(
        list,
        empty("chat", t("No messages yet"), h("a", { href: link("chat") }, t("Send one in the playground"))),
      );
  }

  function choose() {
    const [page, id] = currentPath();
    if (page !== "messages") return;
    trace.show(id);
    draw();
    if (id) trace.node.scrollIntoView({ block: "nearest" });
  }

  await poll("/traces?count=200", signal, draw);
  fill(
    root,
    heading(t("Traces"), t("The last 200 messages, from every chat.")),
    h("div", { class: "columns" }, panel(t("Messages"), list, search), trace.node),
  );
  addEventListener("hashchange", choose, { signal });
  choose();
}

function row(message) {
  const href = link("messages", message.id);
  const about = [
    clock(message.time),
    message.platform,
    message.group_id,
    message.nickname,
    milliseconds(message.duration_ms),
  ];
  return h(
    "a",
    { key: message.id, href, class: "split", "aria-current": location.hash === href && "true" },
    h("div", {}, h("div", { class: "clipped" }, message.text), subline(about.filter(Boolean).join(" · "))),
    outcome(message),
  );
}
