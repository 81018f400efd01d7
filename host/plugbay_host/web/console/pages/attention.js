// What waits for the operator: tool calls to confirm, new rights to approve, and plugins that are wrong.

import { api, parseExactly, path, request, toJson } from "../core/api.js";
import { h, morph } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { refresh, watch } from "../core/live.js";
import { pluginLink } from "../core/routes.js";
import { approve, reload } from "../plugin/actions.js";
import { button, chips, muted, notice } from "../ui/widgets.js";

const MAX_TROUBLES = 3;

const isTroubled = ({ status }) => status.state === "failed" || (status.error && status.state !== "disabled");

export const attentionCount = (overview) =>
  overview.confirmations + overview.plugins.filter(isTroubled).length;

export function troubles(plugins) {
  const urgency = ({ status, waiting }) => (waiting.length ? 2 : Number(status.state === "failed"));
  const all = plugins.filter(isTroubled).sort((a, b) => urgency(b) - urgency(a));
  const others = all.slice(MAX_TROUBLES).map(({ id, name }) => h("a", { href: pluginLink(id) }, name));
  const rest =
    others.length > 0 && notice("warn", h("span", { class: "chips" }, t("Also in trouble:"), others));
  return [all.slice(0, MAX_TROUBLES).map(trouble), rest];
}

/** Says what is wrong with a plugin, with the ways to put it right. */
export function trouble(plugin) {
  if (!isTroubled(plugin)) return null;
  const { id, status, waiting } = plugin;
  const say = (tone, what, ...rest) => {
    const title = [h("a", { href: pluginLink(id) }, plugin.name), " ", what];
    return Object.assign(notice(tone, title, ...rest), { key: id });
  };
  if (waiting.length) {
    return say(
      "warn",
      t("waits for your approval"),
      chips(waiting),
      button(t("Review"), () => approve(plugin)),
    );
  }
  const reason = status.error?.replace(`${id} failed to load: `, "");
  const [tab, label] = reason?.includes("config.toml") ? ["config", t("Config")] : ["logs", t("Logs")];
  const tools = [
    h("a", { class: "button", href: pluginLink(id, tab) }, label),
    button(t("Try again"), () => reload(id)),
  ];
  if (status.state === "serving")
    return say("warn", t("still serves, but its last change failed"), reason, tools);
  return say(status.state === "failed" ? "bad" : "warn", t("is not running"), reason, tools);
}

/** A live list of the tool calls that wait. */
export function confirmations(signal) {
  const node = h("div", { class: "stack", "aria-live": "polite" });
  watch(signal, async (overview) => {
    if (!overview.confirmations) return morph(node);
    const text = await request("GET", "/confirmations", undefined, signal)
      .then((answer) => answer.text())
      .catch(() => null);
    if (text) morph(node, parseExactly(text).map(confirmation));
  });
  return node;
}

function confirmation(call) {
  const answer = (allow) => () => api.post(path`/confirmations/${call.id}`, { allow }).finally(refresh);
  const origin = [call.plugin_id, call.user_id && t("for {user}", { user: call.user_id })].filter(Boolean);
  const title = [t("May the tool {tool} run?", { tool: call.tool }), " ", muted(origin.join(" · "))];
  const tools = [button(t("Decline"), answer(false)), button(t("Allow"), answer(true), { class: "primary" })];
  return Object.assign(notice("info", title, h("pre", {}, toJson(call.arguments, 2)), tools), {
    key: call.id,
  });
}
