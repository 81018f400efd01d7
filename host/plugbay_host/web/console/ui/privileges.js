// Consent to the rights that reach beyond the sandbox.

import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";

const label = (name) =>
  ({
    build: t("Build its Dockerfile, which runs any command, and run the image"),
    "host-network": t("Share this machine's network, which opens its port to other machines"),
    privileged: t("Run privileged, which is as good as root on this machine"),
  })[name] ?? t("Have the Linux capability {name}", { name });

/** A box for each. A dialog cannot be confirmed until all are ticked. */
export const privilegeBoxes = (names) =>
  names.map((name) =>
    h("p", {}, h("label", { class: "check" }, h("input", { type: "checkbox", required: true }), label(name))),
  );

export const granting = (names) => `?${new URLSearchParams(names.map((name) => ["grant", name]))}`;
