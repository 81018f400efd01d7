// Whether models and outside agents may call each of a plugin's tools.

import { api, path } from "../core/api.js";
import { h, morph } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { poll } from "../core/live.js";
import { toast } from "../ui/dialogs.js";
import { empty, muted, panel, select, subline, table } from "../ui/widgets.js";

const settings = () => [
  [
    "policy",
    t("Policy"),
    [
      ["allow", t("Allow")],
      ["ask", t("Ask me")],
      ["forbid", t("Forbid")],
    ],
  ],
  [
    "operator_only",
    t("For whom"),
    [
      [false, t("Everyone")],
      [true, t("Operators")],
    ],
  ],
  [
    "visibility",
    t("Shown to the model"),
    [
      ["visible", t("Always")],
      ["deferred", t("On search")],
      ["hidden", t("Never")],
    ],
  ],
];

export function toolsTab({ root, signal, id }) {
  let policy;
  let saving = Promise.resolve();

  const ruleOf = (tool) => (Object.hasOwn(policy.rules, tool) ? policy.rules[tool] : {});

  // A rule is replaced whole, so each change builds on the answer to the one before.
  function change(tool, key, value) {
    saving = saving
      .then(() => api.put(path`/plugins/${id}/tool-policy/${tool}`, { ...ruleOf(tool), [key]: value }))
      .then(draw, (error) => {
        toast(error.message, "bad");
        draw(policy);
      });
  }

  function row(tool, title) {
    const cells = settings().map(([key, label, options]) => {
      const own = ruleOf(tool.name)[key] ?? "";
      const inForce = own === "" && options.find(([value]) => value === tool[key])?.[1];
      const all = [["", inForce ? t("Default: {value}", { value: inForce }) : t("Default")], ...options];
      const onchange = ({ target }) =>
        change(tool.name, key, target.selectedIndex ? all[target.selectedIndex][0] : null);
      return h(
        "td",
        { class: "fit", "data-label": label },
        select(all, { value: own, "aria-label": `${label}: ${title}`, onchange }),
      );
    });
    return h("tr", { key: tool.name }, h("th", { scope: "row" }, title, subline(tool.description)), cells);
  }

  function draw(latest) {
    policy = latest;
    if (!policy.tools.length)
      return morph(
        root,
        empty("shield", t("No tools"), t("Enabled tools are listed while the plugin serves.")),
      );
    const every = { name: "*", description: t("A tool's own rule wins."), policy: policy.default_policy };
    const rows = [row(every, t("All tools")), policy.tools.map((tool) => row(tool, tool.name))];
    const titles = [t("Tool"), ...settings().map(([, label]) => label)];
    morph(
      root,
      panel(t("Tool policy"), table(titles, rows, "stacked"), muted(t("Changes take effect at once."))),
    );
  }

  return poll(path`/plugins/${id}/tool-policy`, signal, draw);
}
