"""The `plugbay` command. Commands import the host and other slow libraries only when they run."""

import gc
import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Final
lazy from importlib.metadata import version

lazy import typer

from plugbay_host.errors import PlugbayError
lazy from plugbay_host.cli.options import HOME_HELP, HOME_VARIABLE
lazy from plugbay_host.cli.output import print_error

# Each module's commands. Typer builds all that it is given before it runs one, so it is given few.
COMMANDS: Final = {
    "daemon": ("run", "status"),
    "access": ("login", "audit", "token"),
    "talk": ("say", "chat", "call"),
    "hooks": ("hooks", "confirm"),
    "workflows": ("workflows",),
    "operate": ("reload", "rollback", "enable", "disable"),
    "permits": ("allow", "approve"),
    "logs": ("logs",),
    "config": ("config",),
    "install": ("install", "upgrade", "uninstall", "search", "verify"),
    "doctor": ("doctor",),
    "moving": ("import-settings",),
    "knowledge": ("knowledge",),
    "author": ("new", "dev", "check", "pack", "schema"),
    "worker": ("worker", "cluster"),
}
# These at most ask the daemon something, so nearly all their time is imports.
_BRIEF: Final = {"--help", "status", "say", "call", *COMMANDS["access"], *COMMANDS["operate"]}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"Plugbay {version('plugbay')}")
        raise typer.Exit


def plugbay(
    home: Annotated[Path | None, typer.Option(metavar="DIR", help=HOME_HELP)] = None,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Run chat-bot plugins, each in its own process, and swap them while the bot keeps talking."""
    if home:
        # The command's own --home falls back on the variable.
        os.environ[HOME_VARIABLE] = str(home)


def app_for(command: str = "") -> typer.Typer:
    """With only the module that has `command`, or with all if none has."""
    app = typer.Typer(callback=plugbay, no_args_is_help=True, pretty_exceptions_enable=False)
    for module in [module for module, names in COMMANDS.items() if command in names] or COMMANDS:
        app.add_typer(import_module(f"{__name__}.{module}").commands)
    return app


def _adjusted(command: Any) -> Any:
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""  # Typer would show `<bool>`, as if it took a value.
        # For any value but a bool Typer imports pydantic, which takes as long as all the rest of `status`.
        if parameter.name in ("help", "install_completion", "show_completion"):
            parameter.default = False
        elif parameter.name == "home":
            parameter.process_value = lambda _, text: None if text is None else Path(text)
    for inner in getattr(command, "commands", {}).values():
        _adjusted(inner)
    return command


def main() -> None:
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        # Chinese paths and arguments are mangled by now, and the encoding is fixed when Python starts.
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
    for stream, errors in ((sys.stdin, "replace"), (sys.stdout, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=errors)
    command = sys.argv[1] if sys.argv[1:] else "--help"
    if command in _BRIEF:
        gc.disable()
        sys.set_lazy_imports("all")  # Typer, Rich and pydantic import much that these never use.
    try:
        _adjusted(typer.main.get_command(app_for(command)))(prog_name="plugbay")
    except (PlugbayError, OSError) as error:
        print_error(str(error))
        sys.exit(1)
    finally:
        gc.freeze()  # The collections on the way out would take a fifth of a short command's time.
