"""`config`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import anyio

from plugbay_host.cli.client import audited
from plugbay_host.cli.options import HERE, ONE_PLUGIN, HomeOption, PluginArgument
from plugbay_host.cli.output import print_json, print_problem, print_text
from plugbay_host.dotted import look_up
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.terminal import printable_json
lazy from plugbay_host.check import inspect_plugin
lazy from plugbay_host.plugins.config_file import ConfigFile
lazy from plugbay_host.plugins.config_secrets import Secrets
lazy from plugbay_host.plugins.discovery import find

commands = typer.Typer()


# Unknown options pass, so that a value may be a negative number.
@commands.command(rich_help_panel=ONE_PLUGIN, context_settings={"ignore_unknown_options": True})
def config(
    plugin: PluginArgument,
    key: Annotated[str | None, typer.Argument(metavar="KEY", help="Such as plugin.greeting.")] = None,
    value: Annotated[str | None, typer.Argument(metavar="VALUE", help="Text, or else JSON.")] = None,
    home: HomeOption = HERE,
) -> None:
    """Show a plugin's settings or one of them, or set one."""
    file = ConfigFile(find(Home(home), plugin).folder)
    if key is None:
        if (raw := file.raw()) is None:
            raise PlugbayError(
                f"There is no {file.path}. A plugin with settings gets one when it first runs."
            )
        print_text(raw.decode("utf-8-sig", errors="replace").rstrip())
    elif value is None:
        if (current := look_up(file.read(), key)) is None:
            raise PlugbayError(f"{file.path} has no {key}. `plugbay config {plugin}` shows what it has.")
        print_json(current)
    else:
        with audited(Home(home), "change_config", plugin, key) as entry:
            entry.error = "Nothing was changed."  # In place of the plugin's words, which may quote the value.
            _change(Home(home), file.path.parent, key, value)
            entry.error = None


def _change(home: Home, folder: Path, key: str, text: str) -> None:
    file = ConfigFile(folder)
    before = anyio.run(partial(inspect_plugin, folder, home=home))
    current = look_up(before.default_config, key)
    value = _parse(text, like=look_up(file.read(), key) if current is None else current)
    after = anyio.run(partial(inspect_plugin, folder, config=file.with_value(key, value), home=home))
    new = [problem for problem in after.problems if problem not in before.problems]
    # A file that was already wrong must be mendable one key at a time.
    if new and not any(problem.severity == "error" for problem in before.problems):
        raise PlugbayError(f"Nothing was changed. {new[0].message}")
    is_secret = bool(Secrets({}).within(value, tuple(key.split("."))))
    file.replace(file.with_value(key, value), private=is_secret)
    print_text(f"{key} is set." if is_secret else f"{key} = {printable_json(value)}")
    for problem in new:
        print_problem("warning", problem.message, err=True)


def _parse(text: str, like: object) -> Any:
    """A password of digits stays text, because the setting it replaces is text."""
    try:
        return text if isinstance(like, str) else json.loads(text)
    except ValueError:
        return text
