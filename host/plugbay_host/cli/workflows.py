"""`workflows`."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

import typer

from plugbay_host.cli.client import Client
from plugbay_host.cli.options import HERE, HomeOption, JsonOption
from plugbay_host.cli.output import print_json, print_table, print_text
from plugbay_host.errors import PlugbayError

commands = typer.Typer()

_STYLES = {"succeeded": "green", "failed": "red", "interrupted": "yellow"}


@commands.command()
def workflows(
    plugin: Annotated[str, typer.Argument(metavar="PLUGIN", help="Only this plugin's.")] = "",
    name: Annotated[str, typer.Argument(metavar="WORKFLOW", help="Show this one's runs.")] = "",
    run: Annotated[bool, typer.Option("--run", help="Run it now, and show each step.")] = False,
    message: Annotated[
        str, typer.Option(metavar="TEXT", help="With --run: the message it starts from.")
    ] = "",
    home: HomeOption = HERE,
    as_json: JsonOption = False,
) -> None:
    """List the workflows, show one's runs, or run it."""
    if (run and not name) or (message and not run):
        raise PlugbayError("To run one: plugbay workflows PLUGIN WORKFLOW --run [--message TEXT]")
    client, path = Client(home), ("workflows", plugin, name, "runs")
    show: Callable[[Any], None]
    if run:
        answer, show = client.post(*path, body={"message": message}), _show_steps
    elif name:
        answer, show = client.get(*path), _show_runs
    else:
        answer, show = [each for each in client.get("workflows") if plugin in ("", each["plugin"])], _show_all
    if as_json:
        print_json(answer)
    elif answer:
        show(answer)
    else:
        print_text("It has not run yet." if name else "There is no workflow.")
    if run and answer["error"]:
        raise PlugbayError(answer["error"])


def _show_all(listed: Any) -> None:
    rows = (
        [
            each["plugin"],
            each["workflow"],
            each["trigger"],
            len(each["subscribers"]),
            *_outcome(each["last_run"]),
        ]
        for each in listed
    )
    print_table(("PLUGIN", "WORKFLOW", "TRIGGER", "SUBSCRIBERS", "LAST RUN", "STATE"), rows, _STYLES)


def _show_runs(runs: Any) -> None:
    rows = (
        [*_outcome(run), run["trigger"], (run["error"] or (run["steps"] or [{}])[-1].get("output", ""))[:200]]
        for run in runs
    )
    print_table(("STARTED", "STATE", "BY", "RESULT"), rows, _STYLES)


def _show_steps(run: Any) -> None:
    for step in run["steps"]:
        if step["success"]:
            print_text(f"{step['id']} ({step['duration_ms']} ms): {step['output']}")


def _outcome(run: Any) -> tuple[str | None, str | None]:
    return (
        (f"{datetime.fromtimestamp(run['started']):%Y-%m-%d %H:%M:%S}", run["state"]) if run else (None, None)
    )
