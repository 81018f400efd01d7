"""`reload`, `rollback`, `enable` and `disable`."""

from pathlib import Path

import typer

from plugbay_host.cli.client import Client
from plugbay_host.cli.options import HERE, ONE_PLUGIN, HomeOption, PluginArgument
from plugbay_host.cli.output import print_text

commands = typer.Typer()


@commands.command(rich_help_panel=ONE_PLUGIN)
def reload(plugin: PluginArgument, home: HomeOption = HERE) -> None:
    """Swap in the code on disk. If that fails, the running version goes on."""
    _operate(home, plugin, "reload")


@commands.command(rich_help_panel=ONE_PLUGIN)
def rollback(plugin: PluginArgument, home: HomeOption = HERE) -> None:
    """Swap back to the version that served before."""
    _operate(home, plugin, "rollback")


@commands.command(rich_help_panel=ONE_PLUGIN)
def enable(plugin: PluginArgument, home: HomeOption = HERE) -> None:
    """Start a disabled plugin."""
    _operate(home, plugin, "enable")


@commands.command(rich_help_panel=ONE_PLUGIN)
def disable(plugin: PluginArgument, home: HomeOption = HERE) -> None:
    """Stop a plugin, and keep it stopped after a restart."""
    _operate(home, plugin, "disable")


def _operate(home: Path, plugin: str, action: str) -> None:
    status = Client(home).post("plugins", plugin, action)
    process = f" (generation {status['generation']}, pid {status['pid']})" if status["pid"] else ""
    print_text(f"{plugin}: {status['state']}{process}")
