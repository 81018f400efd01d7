// The console's end of the bridge. Every message is a plugin's, and none says which: the frame does.

import { api, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { language, t } from "../core/i18n.js";
import { preferenceEvents } from "../core/preferences.js";
import { link, pluginLink } from "../core/routes.js";
import { ask, toast } from "../ui/dialogs.js";
import { download } from "./artifacts.js";
import { pageLink } from "./known-pages.js";

// Published as --plugbay-NAME, so the console's other variables stay free to change.
const VARIABLES = `background surface surface-raised border border-strong text text-muted accent on-accent
  good warn bad info shadow font font-code radius radius-small`.split(/\s+/);
// A browser opens six connections to the daemon, and the console needs some for itself.
const LANES = 3;
const MAX_WAITING = 500;
const MAX_TOAST = 300;

export function relay(iframe, frame, signal) {
  const { plugin, name } = frame.page;
  const local = localMethods(iframe, plugin);
  const inTurn = lanes();
  let port;

  function announce() {
    const style = getComputedStyle(document.documentElement);
    const variables = Object.fromEntries(VARIABLES.map((each) => [`--plugbay-${each}`, style.getPropertyValue(`--${each}`)]));
    const { theme } = document.documentElement.dataset;
    port?.postMessage({ context: { plugin, page: name, language: language(), theme, variables } });
  }

  async function perform({ method, params }) {
    if (local.has(method)) return local.get(method)(params);
    return (await inTurn(() => api.post(path`/frames/${frame.id}/calls`, { method, params }, signal))).result;
  }

  function onMessage({ source, data, ports }) {
    if (!source || source !== iframe.contentWindow || data !== "plugbay:connect" || !ports[0]) return;
    // The page may link to another of its files, which connects anew.
    port?.close();
    const own = (port = ports[0]);
    own.onmessage = ({ data }) =>
      perform(data).then(
        (result) => own.postMessage({ id: data.id, result }),
        ({ message, code, details }) => own.postMessage({ id: data?.id, error: { message, code, details } }),
      );
    announce();
  }

  addEventListener("message", onMessage, { signal });
  preferenceEvents.addEventListener("theme", announce, { signal });
  signal.addEventListener("abort", () => port?.close());
}

function lanes() {
  const waiting = [];
  let free = LANES;
  return async (work) => {
    if (waiting.length >= MAX_WAITING) throw new Error(`${MAX_WAITING} calls are waiting already. Slow down.`);
    if (--free < 0) await new Promise((resolve) => waiting.push(resolve));
    try {
      return await work();
    } finally {
      free++;
      waiting.shift()?.();
    }
  };
}

function localMethods(iframe, plugin) {
  const onGesture = (work) => (params) => {
    if (navigator.userActivation.isActive && document.activeElement === iframe) return work(params);
    throw new Error("This works only right after a click or a key press in the page.");
  };
  return new Map([
    ["toast", ({ text }) => toast(`${plugin}: ${String(text).slice(0, MAX_TOAST)}`)],
    ["copy", onGesture(({ text }) => navigator.clipboard.writeText(String(text)))],
    ["navigate", onGesture(({ to }) => navigate(plugin, String(to)))],
    ["artifacts.download", onGesture((params) => download(plugin, String(params.path)))],
  ]);
}

/** Resolves to whether it went. */
async function navigate(plugin, to) {
  if (/^https?:\/\//i.test(to)) {
    const url = new URL(to);
    if (url.origin === location.origin) throw new Error("A page cannot open the console's own addresses.");
    const work = () => (open(url, "_blank", "noopener,noreferrer"), true);
    const title = t("{name} wants to open a link", { name: plugin });
    return (await ask({ title, body: h("p", { class: "reason" }, url.href), confirm: t("Open"), work })) ?? false;
  }
  if (to === "chat") location.hash = link("chat");
  else if (to.startsWith("pages/")) location.hash = pageLink({ plugin, name: to.slice("pages/".length) });
  else if (/^[a-z]*$/.test(to)) location.hash = pluginLink(plugin, to);
  else throw new Error('Navigate to an http(s) URL, to "chat", to "pages/NAME" or to a tab such as "config".');
  return true;
}
