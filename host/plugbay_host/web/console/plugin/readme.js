import { api, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { markdown } from "../ui/markdown.js";
import { empty } from "../ui/widgets.js";

export async function readmeTab({ root, signal, id }) {
  const { markdown: text } = await api.get(path`/plugins/${id}/readme`, signal);
  fill(
    root,
    text
      ? h("article", { class: "panel readme" }, await markdown(text, signal))
      : empty("file", t("It has no README")),
  );
}
