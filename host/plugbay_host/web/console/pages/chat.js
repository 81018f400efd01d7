// Talking to the bot as its operator, with each message's trace beside it.

import { api, stream } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { button, empty, heading } from "../ui/widgets.js";
import { confirmations } from "./attention.js";
import { tracePanel } from "./trace.js";

const MAX_LINES = 200;
const PICTURES = ["image", "emoji"];

// Outlasts the page, so that a look at a plugin's log does not end the conversation.
const log = h("div", { class: "conversation", role: "log", tabindex: 0 });
let showTrace;
let lastTrace = null;

export function chatPage({ root, signal }) {
  const trace = tracePanel(signal);
  showTrace = (id) => trace.show((lastTrace = id));
  const input = h("textarea", {
    rows: 1,
    "aria-label": t("Message"),
    placeholder: t("Say something, or try /help"),
  });
  const send = button(t("Send"), null, { class: "primary", icon: "send" });
  const form = h("form", { class: "composer" }, input, send);
  let previous = "";

  form.onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) say((previous = input.value));
    input.value = "";
  };
  input.onkeydown = (event) => {
    // While an input method composes, Enter picks a word.
    if (event.isComposing) return;
    if (event.key === "ArrowUp" && !input.value) input.value = previous;
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    form.requestSubmit();
  };

  log.ariaLabel = t("Conversation");
  if (!log.querySelector(".bubble"))
    fill(
      log,
      empty(
        "chat",
        t("Nothing said yet"),
        t("Messages here pass the same hooks, commands and agent as any other."),
      ),
    );
  fill(
    root,
    heading(t("Playground"), t("Talk to the bot as its operator.")),
    confirmations(signal),
    h("div", { class: "columns" }, h("div", { class: "panel chat" }, log, form), trace.node),
  );
  log.scrollTop = log.scrollHeight;
  trace.show(lastTrace);
  stream("/chat/stream", signal, { onItems: (messages) => add(...messages.map(reply)) });
}

async function say(text) {
  const status = h("div", { class: "aside mine" }, t("Sending…"));
  add(h("div", { class: "bubble mine" }, text), status);
  try {
    const said = await api.post("/chat/messages", { text });
    fill(
      status,
      said.trace && button(t("Trace"), () => showTrace(said.trace), { class: "quiet", icon: "route" }),
    );
    add(...said.replies.map(reply));
    if (said.error) add(h("div", { class: "aside bad" }, said.error));
    else if (!said.replies.length) add(h("div", { class: "aside" }, said.notice ?? t("No reply.")));
    showTrace(said.trace);
  } catch (error) {
    fill(status, h("span", { class: "bad" }, error.message));
  }
}

function add(...lines) {
  log.querySelector(".empty")?.remove();
  log.append(...lines);
  while (log.children.length > MAX_LINES) log.firstChild.remove();
  log.scrollTop = log.scrollHeight;
}

const reply = (message) => h("div", { class: "bubble" }, message.raw_message.map(segment));

function segment({ type, data, binary_data_base64: bytes }) {
  if (type === "text") return data;
  if (type === "at") return `@${data.target_user_nickname || data.target_user_id} `;
  if (type === "reply") return h("blockquote", {}, data.target_message_content);
  if (type === "forward") return data.map((each) => h("blockquote", {}, each.content.map(segment)));
  // Browsers tell the real format from the bytes.
  if (PICTURES.includes(type) && bytes)
    return h("img", { src: `data:image/png;base64,${bytes}`, alt: data || t("Picture") });
  return h("code", {}, [type, data?.name].filter(Boolean).join(" "));
}
