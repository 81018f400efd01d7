// The tabs of a plugin's page.

import { t } from "../core/i18n.js";
import { artifactsTab } from "../surface/artifacts.js";
import { pagesTab } from "../surface/pages-tab.js";
import { componentsTab } from "./components.js";
import { configTab } from "./config.js";
import { logsTab } from "./logs.js";
import { permissionsTab } from "./permissions.js";
import { readmeTab } from "./readme.js";
import { summaryTab } from "./summary.js";
import { toolsTab } from "./tools.js";
import { workflowsTab } from "./workflows.js";

/**
 * Called with the plugin's `/about`, whenever that changes.
 * `show({root, signal, id, args})` fills `root`, and `signal` aborts when the tab is left.
 */
export function tabsOf(about) {
  return [
    { path: "", title: t("Summary"), show: summaryTab },
    { path: "config", title: t("Config"), show: configTab },
    { path: "components", title: t("Components"), show: componentsTab },
    ...(about.workflows.length ? [{ path: "workflows", title: t("Workflows"), show: workflowsTab }] : []),
    { path: "logs", title: t("Logs"), show: logsTab },
    { path: "permissions", title: t("Permissions"), show: permissionsTab },
    { path: "tools", title: t("Tool policy"), show: toolsTab },
    { path: "pages", title: t("Pages"), show: pagesTab },
    { path: "artifacts", title: t("Artifacts"), show: artifactsTab },
    { path: "readme", title: "README", show: readmeTab },
  ];
}
