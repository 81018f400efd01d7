"""`login`, `token` and `audit`."""

from dataclasses import asdict
from datetime import datetime
from enum import StrEnum
from typing import Annotated

import typer

from plugbay_host.audit import Audit
from plugbay_host.cli.client import Client
from plugbay_host.cli.options import HERE, HomeOption, JsonOption
from plugbay_host.cli.output import print_json, print_table, print_text
from plugbay_host.home import Home

Scope = StrEnum("Scope", ["metrics", "mcp"])
Name = Annotated[str, typer.Argument(metavar="NAME", help="Who it is for, such as prometheus.")]

commands = typer.Typer()
tokens = typer.Typer(no_args_is_help=True, help="Manage lasting tokens for /metrics and /mcp.")
commands.add_typer(tokens, name="token")


@commands.command()
def login(home: HomeOption = HERE) -> None:
    """Print a link that logs in to the console, once, within ten minutes."""
    print_text(Client(home).post("login-links")["link"])


@commands.command()
def audit(
    plugin: Annotated[str | None, typer.Argument(metavar="PLUGIN", help="Only about this plugin.")] = None,
    count: Annotated[int, typer.Option("--lines", "-n", min=0, max=10**9, metavar="N", help="Entries.")] = 50,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Show who changed what, even when Plugbay is not running."""
    entries = Audit(Home(home)).latest(count, plugin=plugin)[::-1]
    if as_json:
        print_json(list(map(asdict, entries)))
    elif entries:
        rows = (
            (_clock(e.time), e.via, e.actor, e.action, e.plugin, e.detail or None, e.error) for e in entries
        )
        print_table(("TIME", "VIA", "WHO", "ACTION", "PLUGIN", "DETAIL", "ERROR"), rows, {})
    else:
        print_text("Nothing has been changed yet.")


@tokens.command()
def add(
    name: Name,
    scope: Annotated[Scope, typer.Option(help="The one endpoint that it opens.")],
    home: HomeOption = HERE,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    print_text(Client(home).post("tokens", body={"name": name, "scope": scope})["token"])


@tokens.command("list")
def list_tokens(home: HomeOption = HERE) -> None:
    """Show the tokens' names and scopes."""
    if found := Client(home).get("tokens"):
        rows = ((each["name"], each["scope"], _clock(each["created_at"])) for each in found)
        print_table(("NAME", "SCOPE", "CREATED"), rows, {})
    else:
        print_text("There are no tokens. `plugbay token add` makes one.")


@tokens.command()
def remove(name: Name, home: HomeOption = HERE) -> None:
    """Revoke a token at once."""
    Client(home).delete("tokens", name)
    print_text(f"{name}: revoked")


def _clock(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).strftime("%Y-%m-%d %H:%M:%S")
