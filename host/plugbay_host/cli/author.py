"""Commands for plugin authors."""

import dataclasses
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from plugbay_host.cli.options import HERE, HomeOption, JsonOption
from plugbay_host.cli.output import print_json, print_problem, print_table, print_text
from plugbay_host.home import Home

commands = typer.Typer()


@commands.command(rich_help_panel="Write plugins")
def check(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The plugin's folder.")],
    as_json: JsonOption = False,
    home: HomeOption = HERE,
) -> None:
    """Load a plugin up to, but not including, on_load, and report what it declares and what is wrong."""
    import anyio

    from plugbay_host.check import check_plugin

    report = dataclasses.asdict(anyio.run(partial(check_plugin, folder, home=Home(home))))
    failed = any(problem["severity"] == "error" for problem in report["problems"])
    if as_json:
        print_json(report)
    else:
        declared = [(component["type"].lower(), component["name"]) for component in report["components"]]
        declared += [("llm_provider", client_type) for client_type in report["llm_providers"]]
        if declared:
            print_table(("TYPE", "NAME"), declared, {})
        for problem in report["problems"]:
            print_problem(problem["severity"], problem["message"])
        if not failed:
            print_text(f"{report['plugin_id']} loads.")
    if failed:
        raise typer.Exit(1)
