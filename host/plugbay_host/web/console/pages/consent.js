// The step between fetching a plugin and running it.

import { api, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { refresh } from "../core/live.js";
import { pluginLink } from "../core/routes.js";
import { ask, toast } from "../ui/dialogs.js";
import { granting, privilegeBoxes } from "../ui/privileges.js";
import { badge, chips, facts, muted, notice, subline } from "../ui/widgets.js";

const MAX_UPLOAD_BYTES = 16 * 2 ** 20;

export async function stageUpload(file, upgrade) {
  // The daemon would hang up in mid-upload, and the browser would not say why.
  if (file.size > MAX_UPLOAD_BYTES)
    throw new Error(t("An upload is at most 16 MiB. Give the file's path or URL instead."));
  return api.post(
    path`/installs/upload?name=${file.name}` + (upgrade ? path`&upgrade=${upgrade}` : ""),
    file,
  );
}

/** Shows a plan, and carries it out if the operator agrees. */
export async function consent(plan) {
  const { name, version, replaces } = plan;
  const { privileges } = plan.new;
  if (plan.up_to_date) toast(t("{name} is up to date.", { name }));
  const installed =
    !plan.up_to_date &&
    (await ask({
      title: replaces
        ? t("Upgrade {name} from {replaces} to {version}?", { name, replaces, version })
        : t("Install {name} {version}?", { name, version }),
      body: [describe(plan), privilegeBoxes(privileges), plan.warnings.map((warning) => notice("warn", warning))],
      confirm: replaces ? t("Upgrade") : t("Install"),
      work: () => api.post(path`/installs/${plan.token}/commit` + granting(privileges)).finally(refresh),
    }));
  if (!installed) return api.delete(path`/installs/${plan.token}`).catch(() => {}); // A failed commit has used it up.
  if (installed.error) toast(installed.error, "bad");
  else toast(t("{name} {version} is installed.", { name, version }));
  const files = installed.kept.join(", ");
  if (files) toast(t("Kept as data, in place of the shipped ones: {files}", { files }));
  if (installed.saved) toast(t("The files that were taken out are saved in {folder}", { folder: installed.saved }));
  location.hash = pluginLink(installed.id);
}

function describe({ id, origin, asks, new: added, replaces, hosts, needs_plugins }) {
  const marked = (kind) => {
    const old = asks[kind].filter((each) => !replaces || !added[kind].includes(each));
    const fresh =
      replaces && added[kind].length > 0 && h("div", {}, badge(t("New"), "warn"), " ", chips(added[kind]));
    return asks[kind].length ? [fresh, chips(old)] : muted(t("None"));
  };
  const network = asks.network
    ? [
        replaces && added.network && [badge(t("New"), "warn"), " "],
        t("Its code uses the network."),
        " ",
        chips(hosts),
      ]
    : muted(t("No use was seen in its code."));
  return facts([
    [t("Plugin"), id],
    [
      t("Source"),
      [origin.repository ?? origin.source, subline(origin.commit ?? `sha256 ${origin.sha256.slice(0, 16)}…`)],
    ],
    [t("Capabilities"), marked("capabilities")],
    [t("Packages"), marked("packages")],
    [t("Network"), network],
    ...(asks.instructions.length ? [[t("Instructions for the agent"), marked("instructions")]] : []),
    ...(asks.roles.length ? [[t("Roles"), marked("roles")]] : []),
    [t("Needs plugins"), chips(needs_plugins)],
  ]);
}
