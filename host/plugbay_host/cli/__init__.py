"""The `plugbay` command. Commands import the host and other slow libraries only when they run."""

import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from plugbay_host.cli import (
    access,
    author,
    config,
    daemon,
    doctor,
    hooks,
    install,
    knowledge,
    logs,
    moving,
    operate,
    permits,
    talk,
    worker,
    workflows,
)
from plugbay_host.cli.options import HOME_HELP, HOME_VARIABLE
from plugbay_host.cli.output import print_error
from plugbay_host.errors import PlugbayError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for group in (
    daemon,
    access,
    talk,
    hooks,
    workflows,
    operate,
    permits,
    logs,
    config,
    install,
    doctor,
    moving,
    knowledge,
    author,
    worker,
):
    app.add_typer(group.commands)


@app.callback()
def plugbay(home: Annotated[Path | None, typer.Option(metavar="DIR", help=HOME_HELP)] = None) -> None:
    """Run chat-bot plugins, each in its own process, and swap them while the bot keeps talking."""
    if home:
        # The command's own --home falls back on the variable.
        os.environ[HOME_VARIABLE] = str(home)


def main() -> None:
    for stream, errors in ((sys.stdin, "replace"), (sys.stdout, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=errors)
    try:
        app(prog_name="plugbay")
    except (PlugbayError, OSError) as error:
        print_error(str(error))
        sys.exit(1)
    finally:
        gc.freeze()  # The collections on the way out would take a fifth of a short command's time.
