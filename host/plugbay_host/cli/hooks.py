"""`hooks` and `confirm`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from plugbay_host.cli.client import Client, NoDaemon
from plugbay_host.cli.options import HERE, HomeOption, JsonOption
from plugbay_host.cli.output import print_json, print_table, print_text
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.routing.hook_points import built_in_points
lazy from plugbay_host.settings import load_settings

commands = typer.Typer()


@commands.command()
def hooks(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Only points with this in their name.")] = "",
    home: HomeOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """List the hook points, with their payloads and subscribers."""
    points = [point for point in _points(home) if text in point["name"]]
    if not points:
        raise PlugbayError(f"No hook point has {text!r} in its name. `plugbay hooks` lists them all.")
    if as_json:
        print_json(points)
        return
    for point in points:
        notes = ["can abort" if point["can_abort"] else "cannot abort", f"{point['timeout']:g} s"]
        print_text(f"{point['name']}  ({', '.join(notes) if point['fired'] else 'never fired here'})")
        keys = (f"{key}*" if key in point["changes"] else key for key in point["payload"])
        subscribers = (f"<- {s['plugin']}: {s['handler']!r} ({s['mode']})" for s in point["subscribers"])
        for line in filter(None, (point["description"], ", ".join(keys), *subscribers)):
            print_text(f"    {line}")
    typer.secho("A handler can change the keys marked *.", dim=True, err=True)


@commands.command()
def confirm(
    call: Annotated[str, typer.Argument(metavar="ID", help="The call to answer.")] = "",
    deny: Annotated[bool, typer.Option("--deny", help="Decline the call.")] = False,
    home: HomeOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """List the tool calls that wait for an operator, or let one run."""
    if call:
        asked = Client(home).post("confirmations", call, body={"allow": not deny})
        print_text(f"{asked['plugin_id']} {asked['tool']}: {'declined' if deny else 'allowed'}")
        return
    if deny:
        raise PlugbayError("--deny needs the id of a call. `plugbay confirm` lists them.")
    waiting = Client(home).get("confirmations")
    if as_json:
        print_json(waiting)
    elif waiting:
        columns = ("id", "plugin_id", "tool", "user_id")
        rows = (
            [*map(each.get, columns), json.dumps(each["arguments"], ensure_ascii=False)] for each in waiting
        )
        print_table(("ID", "PLUGIN", "TOOL", "FOR USER", "ARGUMENTS"), rows, {})
    else:
        print_text("No call is waiting.")


def _points(home: Path) -> list[dict[str, Any]]:
    try:
        points: list[dict[str, Any]] = Client(home).get("hooks")
    except NoDaemon as absent:
        typer.secho(f"No subscribers are shown. {absent}", dim=True, err=True)
        timeout = load_settings(Home(home)).chat.hook_timeout
        points = [asdict(point) | {"subscribers": []} for point in built_in_points(timeout)]
    return points
