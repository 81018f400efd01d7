// A plugin's components, each with its switch.

import { api, path } from "../core/api.js";
import { h, morph } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { poll, refresh } from "../core/live.js";
import { componentType } from "../ui/names.js";
import { badge, empty, panel, subline, toggle } from "../ui/widgets.js";

export function componentsTab({ root, signal, id }) {
  function row({ type, key, name, description, trigger, enabled, set_by_operator, off_in_settings }) {
    const save = (enabled) =>
      api.put(path`/plugins/${id}/components/${type}/${key}`, { enabled }).finally(refresh);
    const words = h(
      "div",
      {},
      h(
        "div",
        { class: "chips" },
        h("strong", {}, name),
        trigger && h("code", {}, trigger),
        set_by_operator && badge(t("Set by you"), "info"),
        off_in_settings && badge(t("Off in plugbay.toml"), "warn"),
      ),
      subline(description),
    );
    return h("li", { key }, words, toggle(name, enabled, save));
  }

  return poll(path`/plugins/${id}/components`, signal, (components) => {
    const groups = [...Map.groupBy(components, (each) => each.type)];
    const panels = groups.map(([type, all]) =>
      panel(componentType(type), h("ul", { class: "rows" }, all.map(row))),
    );
    morph(
      root,
      panels.length
        ? panels
        : empty("plug", t("No components"), t("They are listed while the plugin serves.")),
    );
  });
}
