// The files that a plugin has left for the operator.

import { api, path, request } from "../core/api.js";
import { h, morph, saveAs } from "../core/dom.js";
import { bytes, count, matches, moment } from "../core/format.js";
import { t } from "../core/i18n.js";
import { poll, refresh } from "../core/live.js";
import { ask } from "../ui/dialogs.js";
import { badge, button, controls, empty, iconButton, notice, padded, panel, searchBox, subline } from "../ui/widgets.js";

const AT_A_TIME = 50;

export async function download(plugin, file) {
  // The browser would resolve these, and ask for another route with the operator's token.
  if (["", ".", ".."].includes(file)) throw new Error(`There is no artifact '${file}'.`);
  const answer = await request("GET", path`/plugins/${plugin}/artifacts/${file}`);
  saveAs(file.split("/").pop(), await answer.blob());
}

export function artifactsTab({ root, signal, id }) {
  let listing;
  let search = "";
  let shown = AT_A_TIME;

  function remove(file) {
    const work = () => api.delete(path`/plugins/${id}/artifacts/${file}`).finally(refresh);
    return ask({ title: t("Delete this artifact?"), body: h("code", {}, file), confirm: t("Delete"), danger: true, work });
  }

  function row(each) {
    const words = h("div", {}, h("strong", {}, each.path), subline(`${bytes(each.size)} · ${moment(each.modified)}`));
    const get =
      each.size > listing.max_file_bytes
        ? badge(t("Too large to download"), "warn")
        : button(t("Download"), () => download(id, each.path), { icon: "download" });
    return h("li", { key: each.path }, words, controls(get, iconButton("trash", t("Delete"), () => remove(each.path))));
  }

  function draw() {
    const { artifacts, complete, max_count } = listing;
    const overfull = !complete && notice("warn", t("It has more files than the limit, so some are not listed."));
    if (!artifacts.length) {
      return morph(root, overfull, empty("file", t("No artifacts"), t("Files that its tools leave for you appear here.")));
    }
    const found = artifacts.filter((each) => matches(search, each.path));
    const rows = h("ul", { class: "rows" }, found.slice(0, shown).map(row));
    const more = found.length > shown && padded(button(t("Show more"), () => draw((shown += AT_A_TIME))));
    const used = subline(`${count(artifacts.length)} / ${count(max_count)}`);
    const filter = searchBox(t("Filter by name"), ({ target }) => draw((search = target.value)));
    morph(root, overfull, panel(t("Artifacts"), [rows, more], used, filter));
  }

  return poll(path`/plugins/${id}/artifacts`, signal, (latest) => draw((listing = latest)));
}
