// The host at a glance.

import { fill, h, morph } from "../core/dom.js";
import { bytes, count, moment, percent, rate } from "../core/format.js";
import { t } from "../core/i18n.js";
import { watch } from "../core/live.js";
import { link, pluginLink } from "../core/routes.js";
import { sparkline, tile, total } from "../ui/charts.js";
import { icon } from "../ui/icons.js";
import { stateLabel, stateOf } from "../ui/names.js";
import { heading, panel, subline } from "../ui/widgets.js";
import { confirmations, troubles } from "./attention.js";
import { homeCards } from "./cards.js";
import { pluginTable } from "./plugin-table.js";

export async function overviewPage({ root, signal }) {
  const [top, tiles, wrong, gateways] = ["", "tiles", "stack troubles", ""].map((name) =>
    h("div", { class: name }),
  );
  const plugins = pluginTable();
  await watch(signal, (overview) => {
    const install = h(
      "a",
      { class: "button primary", href: link("install") },
      icon("plus"),
      t("Install a plugin"),
    );
    const since = t("Running since {time}", { time: moment(overview.started_at) });
    morph(top, heading(t("Overview"), `${since} · ${overview.home}`, install));
    morph(tiles, totals(overview.plugins));
    morph(wrong, troubles(overview.plugins));
    plugins.draw(overview.plugins);
    morph(gateways, overview.gateways.length > 0 && gatewayPanel(overview.gateways));
  });
  fill(root, top, tiles, confirmations(signal), wrong, gateways, plugins.node, homeCards(signal));
}

function totals(plugins) {
  const sum = (name) => plugins.reduce((all, { status }) => all + (status[name] ?? 0), 0);
  const series = (name) => total(plugins.map((plugin) => plugin.series[name]));
  const calls = series("calls_per_second");
  const serving = plugins.filter(({ status }) => status.state === "serving").length;
  const tones = Object.groupBy(plugins, ({ status }) => stateOf(status).tone);
  const shares = ["good", "info", "warn", "bad", ""]
    .filter((tone) => tones[tone])
    .map((tone) => h("span", { class: tone, style: { flex: tones[tone].length } }));
  return [
    tile(
      t("Serving"),
      serving,
      t("of {count}", { count: plugins.length }),
      h("div", { class: "shares" }, shares),
    ),
    tile(
      t("Calls"),
      rate(calls.at(-1) ?? 0),
      t("{count} failed", { count: count(sum("errors")) }),
      sparkline(calls),
    ),
    tile(t("Memory"), bytes(sum("memory_bytes")), null, sparkline(series("memory_bytes"))),
    tile("CPU", percent(sum("cpu_percent")), t("of one core"), sparkline(series("cpu_percent"), 10)),
  ];
}

function gatewayPanel(gateways) {
  const items = gateways.map((gateway) => {
    const waiting = gateway.enabled
      ? { tone: "warn", text: t("Not connected") }
      : { tone: "", text: t("Off") };
    const name = h("a", { href: pluginLink(gateway.plugin, "logs") }, gateway.platform ?? gateway.name);
    const detail = subline([gateway.plugin, gateway.account_id].filter(Boolean).join(" · "));
    return h(
      "li",
      {},
      h("div", {}, name, detail),
      stateLabel(gateway.ready ? { tone: "good", text: t("Ready") } : waiting),
    );
  });
  return panel(t("Gateways"), h("ul", { class: "rows" }, items));
}
