"""Printing. All text is taken to come from a plugin: it is never markup and never an escape sequence."""

import json
import sys
from collections.abc import Iterable, Sequence

import typer
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from plugbay_host.terminal import printable, printable_json

_LABEL_COLOURS = {"error": "red", "warning": "yellow"}


def print_text(text: str) -> None:
    print(printable(text), flush=True)


def print_json(value: object, *, indent: int | None = 2) -> None:
    # The terminal's own escapes for what it cannot show would not be JSON.
    unicode = sys.stdout.encoding == "utf-8"
    print(printable_json(value, indent=indent) if unicode else json.dumps(value, indent=indent), flush=True)


def print_problem(severity: str, message: str, *, err: bool = False) -> None:
    label = typer.style(f"{severity}:", fg=_LABEL_COLOURS[severity], bold=True)
    typer.echo(" ".join((label, printable(message.rstrip(), newline="\n  "))), err=err)


def print_error(message: str) -> None:
    print_problem("error", message, err=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], styles: dict[str, str]) -> None:
    """`styles` colours the cells that hold exactly one of its keys."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        cells = ("-" if cell is None else printable(str(cell), newline=" ") for cell in row)
        table.add_row(*(Text(cell, style=styles.get(cell, "")) for cell in cells))
    # In a pipe, nothing wraps.
    Console(width=None if sys.stdout.isatty() else 1000, emoji=False).print(table)
