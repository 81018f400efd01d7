// For a visitor without a session.

import { logIn } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { action, button, notice, textBox } from "../ui/widgets.js";

export function loginPage(root, problem) {
  const trouble = h("div", {}, problem && notice("bad", problem));
  const input = textBox(t("Login link"), { required: true, placeholder: `${location.origin}/#login=…` });
  const onsubmit = action(() =>
    logIn(input.value.trim().split("#login=").at(-1)).catch((error) =>
      fill(trouble, notice("bad", error.message)),
    ),
  );
  document.title = `${t("Log in")} · Plugbay`;
  const form = h(
    "form",
    { class: "panel", onsubmit },
    h("img", { src: "/console/icon.svg", alt: "" }),
    h("h1", {}, t("Log in to Plugbay")),
    h(
      "p",
      { class: "muted" },
      t("Run this where Plugbay runs, then open the link that it prints or paste it here."),
    ),
    h("pre", {}, "plugbay login"),
    trouble,
    input,
    button(t("Log in"), null, { class: "primary" }),
  );
  fill(root, h("main", { class: "login" }, form));
  input.focus();
}
