// Every page of the console, and the links of the sidebar.

import { t } from "./core/i18n.js";
import { currentPath, link } from "./core/routes.js";
import { attentionCount } from "./pages/attention.js";
import { auditPage } from "./pages/audit.js";
import { chatPage } from "./pages/chat.js";
import { installPage } from "./pages/install.js";
import { messagesPage } from "./pages/messages.js";
import { overviewPage } from "./pages/overview.js";
import { settingsPage } from "./pages/settings.js";
import { pluginPage } from "./plugin/page.js";
import { framePage } from "./surface/frame.js";

/**
 * `#/path/a/b` calls `show({root, signal, args: ["a", "b"]})`, and `signal` aborts when the page is left.
 * A page with an `icon` is in the sidebar. One with `ownArguments` stays when only later arguments change.
 */
export const PAGES = [
  { path: "", icon: "grid", title: () => t("Overview"), show: overviewPage, count: attentionCount },
  { path: "install", icon: "download", title: () => t("Install"), show: installPage },
  { path: "chat", icon: "chat", title: () => t("Playground"), show: chatPage },
  { path: "messages", icon: "route", title: () => t("Traces"), show: messagesPage, ownArguments: 0 },
  { path: "audit", icon: "list", title: () => t("Audit log"), show: auditPage },
  { path: "settings", icon: "sliders", title: () => t("Settings"), show: settingsPage },
  { path: "plugins", under: "", title: ([id]) => id, show: pluginPage, ownArguments: 1 },
  { path: "pages", title: ([id]) => id, show: framePage },
];

/** `overview` is null until it has first been fetched. */
export function sidebarLinks(overview) {
  const [path = ""] = currentPath();
  const section = PAGES.find((page) => page.path === path)?.under ?? path;
  return PAGES.filter((page) => page.icon).map((page) => ({
    href: link(page.path),
    title: page.title(),
    icon: page.icon,
    count: overview && page.count?.(overview),
    current: page.path === section,
  }));
}
