"""Parameters that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from plugbay_host.errors import UnknownPlugin
lazy from plugbay_host.home import Home
lazy from plugbay_host.plugins.discovery import discover

HOME_VARIABLE = "PLUGBAY_HOME"
HOME_HELP = f"The folder that holds plugins/. Default: ${HOME_VARIABLE}, else the current folder."
HERE = Path()

# A heading in --help.
ONE_PLUGIN = "Operate one plugin"

HomeOption = Annotated[
    Path,
    typer.Option(
        "--home",
        metavar="DIR",
        help=HOME_HELP,
        envvar=HOME_VARIABLE,
        show_envvar=False,
        show_default=False,
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
GrantOption = Annotated[
    list[str] | None,
    typer.Option("--grant", metavar="NAME", help="Agree to a container's privilege, such as host-network."),
]


def _plugin_id(text: str) -> str:
    if not text or "/" in text:
        raise UnknownPlugin(f"{text!r} is not a plugin's id. `plugbay status` lists them.")
    return text


def _installed_ids(context: typer.Context) -> list[str]:
    home = os.environ.get(HOME_VARIABLE, HERE)
    for each in (context.find_root(), context):
        if (source := each.get_parameter_source("home")) and source.name == "COMMANDLINE":
            home = each.params["home"]
    return list(discover(Home(Path(home))))


PluginArgument = Annotated[
    str,
    typer.Argument(
        metavar="PLUGIN",
        help="The plugin's id, as `status` lists it.",
        callback=_plugin_id,
        autocompletion=_installed_ids,
    ),
]
