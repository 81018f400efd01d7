"""`doctor`."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer
lazy import anyio

from plugbay_host.cli import installing
from plugbay_host.cli.client import Client, NoDaemon
from plugbay_host.cli.install import PANEL
from plugbay_host.cli.options import HERE, HomeOption, JsonOption
from plugbay_host.cli.output import print_json, print_problem, print_text
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home, HomeUnavailable
lazy from plugbay_host.cli import back_ends
lazy from plugbay_host.maibot_settings import bot_config_of
lazy from plugbay_host.plugins.config_file import ConfigError, ConfigFile
lazy from plugbay_host.plugins.discovery import Found, discover, find
lazy from plugbay_host.plugins.install import receipts
lazy from plugbay_host.plugins.order import load_order
lazy from plugbay_host.runtime.installer import Installer
lazy from plugbay_host.settings import load_settings
lazy from plugbay_host.settings.strays import rules_for_no_plugin

_LOW_SPACE_BYTES = 200 * 2**20

commands = typer.Typer()


@dataclass(frozen=True)
class Finding:
    severity: str
    plugin: str | None
    problem: str
    fix: str | None = None


@commands.command(rich_help_panel=PANEL)
def doctor(
    plugin: Annotated[str | None, typer.Argument(metavar="PLUGIN", help="Default: the home and all.")] = None,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Say what is wrong with the home or a plugin, and what fixes it."""
    place = Home(home)
    findings = list(_home_findings(place))
    if not any(finding.severity == "error" for finding in findings):
        findings += [Finding("error", None, problem) for problem in installing.recover(place)]
        findings += _plugin_findings(place, plugin)
        findings += _back_end_findings(place, plugin)
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            is_named = finding.plugin is None or finding.problem.startswith(f"{finding.plugin} ")
            about = "" if is_named else f"{finding.plugin}: "
            print_problem(
                finding.severity, about + finding.problem + f"\nfix: {finding.fix}" * bool(finding.fix)
            )
        if not findings:
            print_text(f"Nothing is wrong with {plugin or place.root}.")
    raise typer.Exit(int(any(finding.severity == "error" for finding in findings)))


def _home_findings(home: Home) -> Iterator[Finding]:
    if not home.root.is_dir():
        yield Finding("error", None, f"{home.root} is not a folder.", f"mkdir -p {_word(home.root)}")
        return
    for folder in (home.root, home.plugins, home.state, home.root / "data"):
        if folder.exists() and not (folder.is_dir() and os.access(folder, os.R_OK | os.W_OK | os.X_OK)):
            fix = f'sudo chown -R "$USER" {_word(folder)} && chmod -R u+rwX {_word(folder)}'
            fix = fix if folder.is_dir() else f"mv {_word(folder)} {_word(f'{folder}.old')}"
            yield Finding("error", None, f"{folder} is not a folder that you can write to.", fix)
    try:
        load_settings(home)
    except PlugbayError as error:
        yield Finding("error", None, str(error), f"$EDITOR {_word(home.settings_file)}")
    if _awaits_import(home):
        problem = "MaiBot's settings in config/ are not in force: its name, operators, bans and models."
        yield Finding("warning", None, problem, "plugbay import-settings")
    if (free := shutil.disk_usage(home.root).free) < _LOW_SPACE_BYTES:
        yield Finding("warning", None, f"Only {free >> 20} MiB are free in {home.root}.", "uv cache prune")
    if shutil.which("git") is None:
        problem = "git is missing, so nothing can be installed from git or the market."
        yield Finding("warning", None, problem, "install your system's git package")


def _awaits_import(home: Home) -> bool:
    return bot_config_of(home).exists() and not home.settings_file.exists()


def _plugin_findings(home: Home, only: str | None) -> Iterator[Finding]:
    if only:
        find(home, only)
    listing = discover(home)
    for problem in () if only else rules_for_no_plugin(load_settings(home), listing):
        yield Finding("warning", None, problem, f"$EDITOR {_word(home.settings_file)}")
    chosen = [found for found in listing.values() if only in (None, found.id)]
    unmet = load_order({key: found.manifest for key, found in listing.items() if found.manifest})[1]
    on_disk = {found.id: list(_disk_findings(home, found, listing, unmet.get(found.id))) for found in chosen}
    sound = [found for found in chosen if all(each.severity != "error" for each in on_disk[found.id])]
    statuses = {}
    try:
        statuses = _statuses(home, sound)
    except PlugbayError as error:
        # A program that embeds the host has the lock, and answers no questions.
        severity = "warning" if isinstance(error, HomeUnavailable) else "error"
        yield Finding(severity, None, f"Only the plugins' files were checked. {error}")
        sound = []
    for found in chosen:
        yield from on_disk[found.id]
        if found in sound:
            yield from _running_findings(found.id, statuses.get(found.id))


def _back_end_findings(home: Home, only: str | None) -> Iterator[Finding]:
    settings, edit = load_settings(home), f"$EDITOR {_word(home.settings_file)}"
    manifests = [
        each.manifest for each in discover(home).values() if each.manifest and only in (None, each.id)
    ]

    def users_of(prefix: str) -> str:
        return ", ".join(m.id for m in manifests if any(name.startswith(prefix) for name in m.capabilities))

    if not settings.llm.model_names():
        if (users := users_of("llm.")) and not _awaits_import(home):
            problem = f"No model is configured, and these ask for one: {users}."
            yield Finding("warning", None, problem, f"set base_url and model under [llm]: {edit}")
    elif only is None or users_of("llm."):
        for problem in anyio.run(back_ends.model_problems, settings.llm):
            yield Finding("error", None, problem, edit)
    if (users := users_of("render.")) and (cause := anyio.run(back_ends.browser_problem, settings.render)):
        yield Finding("warning", None, f"These cannot render pictures: {users}. {cause}")


def _disk_findings(
    home: Home, found: Found, listing: dict[str, Found], unmet: str | None
) -> Iterator[Finding]:
    plugin, is_ours = _word(found.id), False
    try:
        is_ours = receipts.origin_of(home, found.id) is not None
    except PlugbayError as error:
        yield Finding("error", found.id, str(error))
    upgrade = f"plugbay upgrade {plugin}" + ("" if is_ours else " SOURCE")
    if found.error and found.blocked:
        yield Finding(
            "error", found.id, found.error, f"plugbay uninstall {plugin}" if found.manifest else None
        )
    elif found.error:
        yield Finding("error", found.id, found.error, f"mend that, or run: {upgrade}")
    elif unmet and found.manifest:
        missing = [_word(need) for need in found.manifest.plugin_dependencies if need not in listing]
        yield Finding(
            "error", found.id, unmet, " && ".join(f"plugbay install {need}" for need in missing) or upgrade
        )
    try:
        (config := ConfigFile(found.folder)).read()
    except ConfigError as error:
        yield Finding("error", found.id, str(error), f"$EDITOR {_word(config.path)}")
    if is_ours:
        differences = receipts.verify(home, found.id, found.folder)[1]
        if changed := [each.file for each in differences if each.code and each.change != "added"]:
            problem = f"Its code is not as installed: {', '.join(changed[:10])}."
            yield Finding("warning", found.id, problem, upgrade)


def _statuses(home: Home, plugins: list[Found]) -> Any:
    """The daemon's, or else what importing each plugin shows."""
    with suppress(NoDaemon):
        return Client(home.root).get("plugins")

    async def import_each(installer: Installer) -> dict[str, Any]:
        statuses = {}
        with installing.progress_bar() as progress:
            for found in plugins:
                progress(f"Importing {found.id}")
                statuses[found.id] = asdict(await installer.examine(found))
        return statuses

    return installing.in_idle_host(home, import_each) if plugins else {}


def _running_findings(plugin_id: str, status: dict[str, Any] | None) -> Iterator[Finding]:
    plugin = _word(plugin_id)
    if status is None:
        yield Finding("error", plugin_id, "The running host has not loaded it.", f"plugbay reload {plugin}")
        return
    if status["state"] == "disabled":
        yield Finding("warning", plugin_id, "It is disabled.", f"plugbay enable {plugin}")
    elif error := status["error"]:
        yield Finding("error", plugin_id, error, _fix_for(error, plugin))
    elif status.get("last_crash"):
        yield Finding(
            "warning", plugin_id, f"It has crashed: {status['last_crash']}", f"plugbay logs {plugin}"
        )
    yield from (Finding("warning", plugin_id, warning) for warning in status["warnings"])


def _fix_for(error: str, plugin: str) -> str:
    if "config.toml" in error:
        return f"plugbay config {plugin} KEY VALUE"
    return f"mend that and run `plugbay reload {plugin}`, or get another version with `plugbay upgrade`"


def _word(value: object) -> str:
    return shlex.quote(str(value))
