// What an operator can do to a plugin as a whole.

import { api, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { refresh } from "../core/live.js";
import { consent, stageUpload } from "../pages/consent.js";
import { ask, toast } from "../ui/dialogs.js";
import { granting, privilegeBoxes } from "../ui/privileges.js";
import { button, chips, iconButton, textBox } from "../ui/widgets.js";

export function actions({ id, name, status }, about) {
  const isOff = status.state === "disabled";
  return [
    !isOff && button(t("Reload"), () => reload(id), { key: "reload", icon: "reload" }),
    !isOff &&
      about.can_roll_back &&
      button(t("Roll back"), () => swap(id, "rollback"), { key: "rollback", icon: "back" }),
    button(t("Upgrade"), () => upgrade(id, name, about.origin), { key: "upgrade", icon: "download" }),
    isOff
      ? button(t("Enable"), () => swap(id, "enable"), { key: "power", icon: "power", class: "primary" })
      : button(t("Disable"), () => api.post(path`/plugins/${id}/disable`).finally(refresh), {
          key: "power",
          icon: "power",
        }),
    iconButton("trash", t("Remove"), () => remove(id, name)),
  ];
}

export const reload = (id) => swap(id, "reload");

async function swap(id, verb) {
  const status = await api.post(path`/plugins/${id}/${verb}`).finally(refresh);
  if (status.state === "serving") toast(t("Generation {number} is serving.", { number: status.generation }));
}

export async function approve({ id, name }) {
  const { waiting, privileges } = await api.get(path`/plugins/${id}/permissions`);
  return ask({
    title: t("Approve {name}?", { name }),
    body: [
      h("p", {}, t("Its new version asks for more than it was granted, and loads only if you agree to:")),
      privileges.length ? privilegeBoxes(privileges) : chips(waiting),
    ],
    confirm: t("Approve"),
    work: () => api.post(path`/plugins/${id}/approve` + granting(privileges)).finally(refresh),
  });
}

async function upgrade(id, name, origin) {
  const canRefetch = origin && origin.kind !== "upload";
  const source = textBox(t("Git URL, zip URL or folder"), { placeholder: canRefetch ? origin.source : "" });
  const file = h("input", { type: "file", accept: ".zip" });
  const plan = await ask({
    title: t("Upgrade {name}", { name }),
    body: [
      h("p", {}, t("Its config and data are kept. If the new version fails, the old one goes on serving.")),
      h("label", {}, canRefetch ? t("From where it came, or another source") : t("From a URL"), source),
      h("label", {}, t("From a file"), file),
    ],
    confirm: t("Review"),
    work: () =>
      file.files.length
        ? stageUpload(file.files[0], id)
        : api.post("/installs", { upgrade: id, source: source.value.trim() || null }),
  });
  if (plan) await consent(plan);
}

async function remove(id, name) {
  const purge = h("input", { type: "checkbox" });
  const removed = await ask({
    title: t("Remove {name}?", { name }),
    body: [
      h("p", {}, t("It stops, and its code is removed. Its config and data wait for a reinstall.")),
      h("label", { class: "check" }, purge, t("Also delete its config and data, for good")),
    ],
    confirm: t("Remove"),
    danger: true,
    work: () => api.delete(path`/plugins/${id}?purge=${purge.checked}`).finally(refresh),
  });
  if (!removed) return;
  toast(t("{name} was removed.", { name }));
  if (removed.saved) toast(t("The files that were taken out are saved in {folder}", { folder: removed.saved }));
  location.hash = "#/";
}
