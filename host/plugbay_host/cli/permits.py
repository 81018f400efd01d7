"""`allow` and `approve`."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from plugbay_host.cli.client import Client, NoDaemon, audited
from plugbay_host.cli.installing import granting, in_idle_host
from plugbay_host.cli.options import HERE, ONE_PLUGIN, GrantOption, HomeOption, JsonOption, PluginArgument
from plugbay_host.cli.output import print_json, print_text
from plugbay_host.home import Home
lazy from plugbay_host.runtime.permits import Change

commands = typer.Typer()


@commands.command(rich_help_panel=ONE_PLUGIN)
def allow(
    plugin: PluginArgument,
    read: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="A file or folder to read.")] = None,
    write: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="One to read and write.")] = None,
    env: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A variable of the host's.")] = None,
    network: Annotated[bool | None, typer.Option(help="Turn its network on or off.")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take these paths and variables away.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Show what a plugin may do, or change that. A change restarts it."""
    change: dict[str, Any] = {
        "read": [str(path.expanduser().absolute()) for path in read or ()],
        "write": [str(path.expanduser().absolute()) for path in write or ()],
        "variables": env or [],
        "network": network,
        "revoke": revoke,
    }
    is_change = read or write or env or network is not None
    permit = _allow(Home(home), plugin, change) if is_change else _show(Home(home), plugin)
    if as_json:
        return print_json(permit)
    grants = permit["grants"]
    rows = {
        "network": ["on" if grants["network"] else "off"],
        "reads": ["the system", "its packages", *grants["read"]],
        "writes": ["its own folders", *["plugins/data"] * grants["adapter"], *grants["write"]],
        "variables": grants["variables"],
        "capabilities": grants["capabilities"],
        "instructions": grants["instructions"],
        "privileges": grants["privileges"],
        "waits for approval": permit["waiting"],
        "not enforced here": permit["unenforced"],
    }
    return print_text("\n".join(f"{name}: {', '.join(items)}" for name, items in rows.items() if items))


@commands.command(rich_help_panel=ONE_PLUGIN)
def approve(plugin: PluginArgument, grant: GrantOption = None, home: HomeOption = HERE) -> None:
    """Grant what a new version of a plugin asks for, as `status` shows it."""
    named = grant or []
    try:
        approval = Client(home).post("plugins", plugin, "approve", query=granting(named))
    except NoDaemon:
        with audited(Home(home), "approve", plugin) as entry:
            approval = asdict(in_idle_host(Home(home), lambda each: each.permits.approve(plugin, named)))
            entry.detail = ", ".join(approval["approved"])
    print_text(f"{plugin}: approved {', '.join(approval['approved'])}")


def _show(home: Home, plugin: str) -> Any:
    with suppress(NoDaemon):
        return Client(home.root).get("plugins", plugin, "permissions")
    return asdict(in_idle_host(home, lambda installer: installer.permits.show(plugin)))


def _allow(home: Home, plugin: str, fields: dict[str, Any]) -> Any:
    with suppress(NoDaemon):
        return Client(home.root).post("plugins", plugin, "allow", body=fields)
    change = Change.model_construct(**fields)
    with audited(home, "allow", plugin, str(change)):
        return asdict(in_idle_host(home, lambda installer: installer.permits.allow(plugin, change)))
