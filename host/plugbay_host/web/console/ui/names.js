// What the API's states and types are called.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";

export function stateOf(status) {
  const [tone, text] = {
    serving: status.error ? ["warn", t("Serving, with an error")] : ["good", t("Serving")],
    starting: ["info", t("Starting")],
    failed: ["bad", t("Failed")],
    inactive: ["warn", t("Inactive")],
    disabled: ["", t("Disabled")],
    stopped: ["", t("Stopped")],
  }[status.state];
  return { tone, text };
}

export const stateLabel = ({ tone, text }) => h("span", { class: `state ${tone}`, title: text }, h("span", {}, text));

export function componentType(type) {
  const names = {
    API: "API",
    COMMAND: t("Command"),
    EVENT_HANDLER: t("Event handler"),
    HOME_CARD: t("Home card"),
    HOOK_HANDLER: t("Hook"),
    MESSAGE_GATEWAY: t("Gateway"),
    PAGE: t("Pages"),
    ROUTE: t("HTTP route"),
    TOOL: t("Tool"),
  };
  return names[type] ?? type[0] + type.slice(1).toLowerCase().replaceAll("_", " ");
}
