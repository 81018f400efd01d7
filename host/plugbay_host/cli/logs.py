"""`logs`."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from plugbay_host.cli.client import Client
from plugbay_host.cli.options import HERE, ONE_PLUGIN, HomeOption, JsonOption, PluginArgument
from plugbay_host.cli.output import print_json
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
lazy from plugbay_host.logs import PluginLogs
lazy from plugbay_host.logs.output import render_line, wants_colour
lazy from plugbay_host.plugins.discovery import find

MAX_PAST_WHEN_FOLLOWING = 10_000

commands = typer.Typer()


@commands.command(rich_help_panel=ONE_PLUGIN)
def logs(
    plugin: PluginArgument,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new entries.")] = False,
    count: Annotated[
        int, typer.Option("--lines", "-n", min=0, max=10**9, metavar="N", help="Past entries.")
    ] = 100,
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Show what a plugin logged and printed, even when Plugbay is not running."""
    if follow:
        if count > MAX_PAST_WHEN_FOLLOWING:
            raise PlugbayError(
                f"With --follow, --lines is at most {MAX_PAST_WHEN_FOLLOWING}. Without it, there is no limit."
            )
        entries = Client(home).stream("plugins", plugin, "logs", "stream", query=f"count={count}")
    elif past := PluginLogs(Home(home).logs).tail(plugin, count):
        entries = iter(past)
    else:
        find(Home(home), plugin)  # Tells a misspelt id from a quiet plugin.
        return
    colour = wants_colour(sys.stdout)
    with suppress(KeyboardInterrupt):
        for entry in entries:
            if as_json:
                print_json(entry, indent=None)
            else:
                print(render_line(entry, colour=colour), flush=True)
