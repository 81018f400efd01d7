"""`knowledge`: the documents and memories that the bot can search. A running daemon sees changes at once."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

import typer
lazy import anyio

from plugbay_host.cli.options import HERE, HomeOption
from plugbay_host.cli.output import print_error, print_table, print_text
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
lazy from plugbay_host.services.knowledge.documents import read_passages
lazy from plugbay_host.services.knowledge.index import Index, Scope
lazy from plugbay_host.settings import load_settings

knowledge = typer.Typer(no_args_is_help=True, help="Give the bot documents to search.")
commands = typer.Typer()
commands.add_typer(knowledge, name="knowledge")


@knowledge.command()
def add(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Text or Markdown, in UTF-8.")],
    home: HomeOption = HERE,
) -> None:
    """Add files, for every chat. A file that is added again replaces its earlier text."""

    async def add_all(index: Index) -> bool:
        failed = False
        for file in files:
            try:
                if file.is_dir():
                    raise PlugbayError(f"{file}: is a folder. Name its files, as in {file / '*.md'}")
                ids = await index.add(_source(file), read_passages(file))
                await index.remove(_source(file), keep=ids)
                print_text(f"{file}: {_passages(len(set(ids)))}")
            except PlugbayError as error:
                print_error(str(error))
                failed = True
        return failed

    if _with_index(home, add_all):
        raise typer.Exit(1)


@knowledge.command("list")
def list_sources(home: HomeOption = HERE) -> None:
    """List the files, and the plugins that have saved memories."""
    print_table(("SOURCE", "PASSAGES"), _if_in_use(home, lambda index: index.sources()) or [], {})


@knowledge.command()
def search(
    query: str,
    chat: Annotated[str, typer.Option(metavar="ID", help="Include this chat's memories.")] = "",
    limit: Annotated[int, typer.Option(min=1)] = 5,
    home: HomeOption = HERE,
) -> None:
    """Show the passages that best match some words."""
    found = (_if_in_use(home, lambda index: index.by_words(query, Scope(chat))) or [])[:limit]
    print_text("\n\n".join(f"{each.source}\n{each.text}" for each in found) or "Nothing matches.")


@knowledge.command()
def remove(
    source: Annotated[str, typer.Argument(help="A file, or plugin:ID for that plugin's memories.")],
    home: HomeOption = HERE,
) -> None:
    """Forget a source."""
    name = source if source.startswith("plugin:") else _source(Path(source))
    if not (removed := _if_in_use(home, lambda index: index.remove(name))):
        raise PlugbayError(f"Nothing came from {name}. `plugbay knowledge list` shows the sources.")
    print_text(f"{source}: removed {_passages(removed)}")


def _source(file: Path) -> str:
    return os.fsencode(file.resolve()).decode(errors="backslashreplace")


def _passages(count: int) -> str:
    return f"{count} passage{'s' * (count != 1)}"


def _if_in_use[T](root: Path, work: Callable[[Index], Awaitable[T]]) -> T | None:
    """Opening the index would create it, and the agent would then be offered an empty memory."""

    async def guarded(index: Index) -> T | None:
        return await work(index) if index.path.exists() else None

    return _with_index(root, guarded)


def _with_index[T](root: Path, work: Callable[[Index], Awaitable[T]]) -> T:
    async def run() -> T:
        home = Home(root)
        index = Index(home, load_settings(home).knowledge)
        try:
            return await work(index)
        finally:
            await index.close()

    return anyio.run(run)
