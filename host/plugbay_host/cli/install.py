"""`install`, `upgrade`, `uninstall`, `search` and `verify`."""

import sys
import textwrap
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import typer
lazy import anyio

from plugbay_host.cli import installing
from plugbay_host.cli.options import HERE, GrantOption, HomeOption, JsonOption, PluginArgument
from plugbay_host.cli.output import print_json, print_problem, print_table, print_text
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.plugins import privileges
from plugbay_host.terminal import printable
lazy from plugbay_host.plugins.discovery import discover, find
lazy from plugbay_host.plugins.install import receipts
lazy from plugbay_host.plugins.install.planning import Plan
lazy from plugbay_host.plugins.install.sources import parse_source
lazy from plugbay_host.plugins.install.staging import Staging
lazy from plugbay_host.plugins.market import Market
lazy from plugbay_host.settings import load_settings

PANEL = "Get and remove plugins"
_SOURCE = typer.Argument(metavar="SOURCE", help="A folder, a zip, a git URL or a market id.")

Ref = Annotated[str | None, typer.Option("--ref", metavar="REF", help="A git branch, tag or commit.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Agree to what the plugin asks for.")]

commands = typer.Typer()


@commands.command(rich_help_panel=PANEL)
def install(
    source: Annotated[str, _SOURCE],
    ref: Ref = None,
    yes: Yes = False,
    grant: GrantOption = None,
    home: HomeOption = HERE,
) -> None:
    """Show what a plugin asks for, then install it."""
    _install(Home(home), source, ref, yes, grant or [], None)


@commands.command(rich_help_panel=PANEL)
def upgrade(
    plugin: PluginArgument,
    source: Annotated[str | None, _SOURCE] = None,
    ref: Ref = None,
    yes: Yes = False,
    grant: GrantOption = None,
    home: HomeOption = HERE,
) -> None:
    """Swap in the newest version, keeping config and data. If it fails, the old one stays."""
    _install(Home(home), source, ref, yes, grant or [], plugin)


@commands.command(rich_help_panel=PANEL)
def uninstall(
    plugin: PluginArgument,
    purge: Annotated[bool, typer.Option("--purge", help="Delete its config and data too.")] = False,
    home: HomeOption = HERE,
) -> None:
    """Remove a plugin's code. Its config and data wait for a reinstall."""
    removed = installing.uninstall(Home(home), plugin, purge=purge)
    print_text(f"{plugin} is uninstalled{', and its config and data are deleted' if purge else ''}.")
    if removed["kept"]:
        print_text(f"Its config and data stay in {' and '.join(removed['kept'])}. --purge deletes them.")
    _print_saved(removed)


@commands.command(rich_help_panel=PANEL)
def search(
    words: Annotated[list[str] | None, typer.Argument(metavar="WORDS", help="All must match.")] = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Fetch the index, however new the copy.")
    ] = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Find plugins in the market."""
    market = Market(Home(home), load_settings(Home(home)).install.market)
    with installing.progress_bar() as progress:
        progress("Reading the market")
        index = anyio.run(partial(market.load, refresh=refresh))
    if index.stale:
        print_problem("warning", f"This is an earlier copy of the index. {index.stale}", err=True)
    found = index.search(" ".join(words or ()))
    if as_json:
        print_json([asdict(entry) for entry in found])
    elif not found:
        print_text(f"None of the market's {len(index.entries)} plugins matches.")
    else:
        rows = (
            (
                e.id,
                e.version or None,
                e.name,
                e.description[:80] if e.compatible else "needs MaiBot before SDK 2.0",
            )
            for e in found
        )
        print_table(("ID", "VERSION", "NAME", "ABOUT"), rows, {"needs MaiBot before SDK 2.0": "dim"})


@commands.command(rich_help_panel=PANEL)
def verify(
    plugin: Annotated[
        str | None, typer.Argument(metavar="PLUGIN", help="Default: all that were installed.")
    ] = None,
    home: HomeOption = HERE,
) -> None:
    """Name the files that differ from what was installed."""
    place = Home(home)
    installing.settle(place)
    if plugin:
        folders = {plugin: find(place, plugin).folder}
    else:
        folders = {
            key: found.folder for key, found in discover(place).items() if receipts.origin_of(place, key)
        }
    if not folders:
        print_text("No plugin here was installed with `plugbay install`.")
    is_damaged = False
    for plugin_id, folder in folders.items():
        receipt, differences = receipts.verify(place, plugin_id, folder)
        print_text(f"{plugin_id} {receipt.version}: {'differs' if differences else 'as installed'}")
        _print_fields(receipt.origin.model_dump(exclude={"kind"}) if plugin and receipt.origin else {})
        for each in differences:
            _print_fields({each.change: each.file + ("" if each.code else " (not code)")})
        is_damaged |= any(each.code for each in differences)
    raise typer.Exit(int(is_damaged))


def _install(
    home: Home, text: str | None, ref: str | None, yes: bool, grant: list[str], upgrading: str | None
) -> None:
    home.require_folder()
    installing.settle(home)
    staging = Staging(home, load_settings(home))
    source = staging.source_of(upgrading or "", ref) if text is None else parse_source(text, ref)
    with installing.progress_bar() as progress:
        plan = anyio.run(
            partial(staging.stage, source, upgrading=upgrading, from_terminal=True, progress=progress)
        )
    try:
        if plan.up_to_date:
            print_text(f"{plan.id} {plan.version} is up to date.")
            return
        _print_plan(plan)
        if not yes and (not upgrading or plan.new.is_anything):
            _ask("Upgrade it?" if plan.replaces is not None else "Install it?")
            for name in privileges.to_name(set(plan.new.privileges) - set(grant)):
                _ask(f"Allow it {privileges.described([name])[0]}?")
                grant = [*grant, name]
        with installing.progress_bar() as progress:
            if plan.asks.packages:
                anyio.run(staging.provide_packages, plan.token, progress)
            progress(f"Loading {plan.id}")
            result = installing.commit(home, plan.token, grant)
    finally:
        staging.discard(plan.token)
    _print_result(result)


def _ask(question: str) -> None:
    if not sys.stdin or not sys.stdin.isatty():
        raise PlugbayError("There is no terminal to ask on, so nothing was changed. Add --yes to agree.")
    if not typer.confirm(question):
        raise PlugbayError("Nothing was changed.")


def _print_plan(plan: Plan) -> None:
    is_upgrade = plan.replaces is not None
    versions = f"{plan.replaces or '?'} -> {plan.version}" if is_upgrade else plan.version
    print_text(printable(f"{plan.id} {versions}" + f" ({plan.name})" * (plan.name != plan.id), newline=" "))
    _print_fields(plan.origin.model_dump(exclude={"kind"}))
    asks, new = (plan.new, "new ") if is_upgrade else (plan.asks, "")
    network = "yes" + "; its code names " * bool(plan.hosts) + ", ".join(plan.hosts)
    _print_fields(
        {
            f"{new}capabilities": ", ".join(asks.capabilities) or "none",
            f"{new}packages": ", ".join(asks.packages) or "none",
            f"{new}network use": network
            if asks.network
            else "none"
            if plan.asks.network
            else "none seen in its code",
            f"{new}instructions": ", ".join(asks.instructions),
            f"{new}roles": ", ".join(asks.roles),
            "needs plugins": ", ".join(plan.needs_plugins),
        }
    )
    for privilege in privileges.described(asks.privileges):
        _print_fields({f"{new}privilege": privilege})
    for warning in plan.warnings:
        print_problem("warning", warning, err=True)


def _print_fields(fields: dict[str, Any]) -> None:
    for label, value in fields.items():
        if value:
            text = printable(value, newline=" ")
            lines = (
                textwrap.wrap(text, 80, break_long_words=False, break_on_hyphens=False)
                if "," in text
                else [text]
            )
            print_text(f"  {label:<18}" + f"\n{'':<20}".join(lines))


def _print_result(result: dict[str, Any]) -> None:
    plugin = result["id"]
    outcome = {
        "serving": " and serving.",
        "stopped": ". It starts with `plugbay run`.",
        "disabled": f", and disabled. Turn it on with: plugbay enable {plugin}",
    }.get(result["state"], f", but is not running. `plugbay doctor {plugin}` says what to do.")
    print_text(f"{plugin} {result['version']} is installed{outcome}")
    if result["error"]:
        print_problem("warning", result["error"], err=True)
    if result["kept"]:
        print_text(
            f"These differ from the shipped ones, and were kept as data: {', '.join(result['kept'])}\n"
            f"To take a shipped one, move yours away and run: plugbay upgrade {plugin}"
        )
    _print_saved(result)


def _print_saved(result: dict[str, Any]) -> None:
    if result["saved"]:
        print_text(f"The files that were taken out, other than unedited code, are saved in {result['saved']}")
