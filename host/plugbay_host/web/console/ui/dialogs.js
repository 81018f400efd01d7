// What appears above the page: questions and toasts.

import { h, newId } from "../core/dom.js";
import { t } from "../core/i18n.js";

const TOAST_MS = { good: 4000, bad: 12000 };

export function toast(text, tone = "good") {
  const node = h(
    "div",
    { class: `toast ${tone}`, onclick: () => getSelection().isCollapsed && node.remove() },
    text,
  );
  const toasts = document.getElementById("toasts");
  toasts.append(node);
  if (toasts.children.length > 3) toasts.firstChild.remove();
  setTimeout(() => node.remove(), TOAST_MS[tone]);
}

/**
 * Asks before `work`, which runs with the dialog open and shows its failure there.
 * Resolves to what `work` returned, or to undefined if the operator declined.
 */
export function ask({ title, body, confirm, danger = false, work }) {
  const titleId = newId();
  const failure = h("p", { class: "reason failure", role: "alert" });
  const yes = h("button", { class: danger ? "primary danger" : "primary" }, confirm);
  const no = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, t("Cancel"));
  let result;

  async function onsubmit(event) {
    event.preventDefault();
    if (yes.ariaBusy) return;
    [yes.ariaBusy, no.disabled, failure.textContent] = ["true", true, ""];
    try {
      result = await work();
      dialog.close();
    } catch (error) {
      failure.textContent = error.message;
    }
    [yes.ariaBusy, no.disabled] = [null, false];
  }

  const form = h(
    "form",
    { onsubmit },
    h("h2", { id: titleId }, title),
    body,
    failure,
    h("footer", {}, no, yes),
  );
  const dialog = h("dialog", { "aria-labelledby": titleId, oncancel: () => !yes.ariaBusy }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(result);
    };
  });
}
