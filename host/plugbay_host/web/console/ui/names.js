// What the API's states, types and actions are called.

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

export const stateLabel = ({ tone, text }) =>
  h("span", { class: `state ${tone}`, title: text }, h("span", {}, text));

export function componentType(type) {
  const names = {
    API: "API",
    COMMAND: t("Command"),
    EVENT_HANDLER: t("Event handler"),
    HOME_CARD: t("Home card"),
    HOOK_HANDLER: t("Hook"),
    MESSAGE_GATEWAY: t("Gateway"),
    MODEL: t("Model"),
    PAGE: t("Pages"),
    ROUTE: t("HTTP route"),
    TOOL: t("Tool"),
    WORKFLOW: t("Workflow"),
  };
  return names[type] ?? spelledOut(type);
}

/** An action of the audit log. */
export function actionName(action) {
  const names = {
    add_token: t("Create token"),
    allow: t("Change the sandbox"),
    approve: t("Approve"),
    call_route: t("Call a route"),
    call_tool: t("Call a tool"),
    change_config: t("Change the config"),
    confirm: t("Answer a tool call"),
    delete_artifact: t("Delete an artifact"),
    disable: t("Disable"),
    discard: t("Cancel an install"),
    enable: t("Enable"),
    install: t("Install"),
    log_in: t("Log in"),
    log_out: t("Log out"),
    make_login_link: t("Make a login link"),
    pin_page: t("Pin or unpin a page"),
    reload: t("Reload"),
    remove_token: t("Revoke a token"),
    rollback: t("Roll back"),
    run_workflow: t("Run a workflow"),
    set_config_aside: t("Start from the defaults"),
    set_tool_rule: t("Change a tool's rule"),
    stage: t("Fetch a plugin"),
    stage_upload: t("Upload a plugin"),
    switch_component: t("Switch a component"),
    uninstall: t("Remove"),
  };
  return names[action] ?? spelledOut(action);
}

const spelledOut = (name) => name[0].toUpperCase() + name.slice(1).toLowerCase().replaceAll("_", " ");
