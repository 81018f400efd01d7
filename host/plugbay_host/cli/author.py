"""Commands for plugin authors."""

import dataclasses
import shlex
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
lazy import anyio

from plugbay_host.cli.options import HERE, GrantOption, HomeOption, JsonOption
from plugbay_host.cli.output import print_json, print_problem, print_table, print_text
from plugbay_host.home import Home
lazy from plugbay_host.check import check_plugin
lazy from plugbay_host.cli.dev import develop
lazy from plugbay_host.editor_schemas import manifest_schema, settings_schema
lazy from plugbay_host.pack import gather, write_zip
lazy from plugbay_host.scaffolds import write_scaffold

_PANEL = "Write plugins"

Kind = StrEnum("Kind", ["command", "tool", "hook", "gateway", "provider"])
Document = StrEnum("Document", ["manifest", "settings"])
FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The plugin's folder.")]

commands = typer.Typer()


@commands.command(rich_help_panel=_PANEL)
def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    kind: Annotated[Kind, typer.Option(help="What the plugin starts out as.")] = Kind.command,
    plugin_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Default: local. and the folder's name.")
    ] = None,
) -> None:
    """Write a working plugin, with a manifest, a config model and tests."""
    made = write_scaffold(folder, kind.value, plugin_id)
    where = shlex.quote(str(folder))
    print_text(
        f"Wrote {made} to {folder}. Next:\n"
        f"  plugbay dev {where}\n  pytest {where}    # after pip install pytest\n"
        f"  plugbay check {where}\n  plugbay pack {where}"
    )


@commands.command(rich_help_panel=_PANEL)
def dev(
    folder: FolderArgument = HERE,
    others: Annotated[
        list[Path] | None, typer.Option("--with", metavar="DIR", help="Another plugin to run. Repeatable.")
    ] = None,
    settings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A plugbay.toml to use, as for a model.")
    ] = None,
    debug: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="PORT", help="Wait for debugpy's client before each on_load."),
    ] = None,
    grant: GrantOption = None,
) -> None:
    """Run a plugin in a scratch home, chat with it here, and reload it on each save."""
    raise typer.Exit(develop([folder, *(others or ())], settings, debug, grant or ()))


@commands.command(rich_help_panel=_PANEL)
def check(
    folder: FolderArgument = HERE,
    as_json: JsonOption = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    home: HomeOption = HERE,
) -> None:
    """Load a plugin up to, but not including, on_load, read its code, and report what is wrong."""
    report = anyio.run(partial(check_plugin, folder, home=Home(home)))
    failed = any(strict or problem.severity == "error" for problem in report.problems)
    if as_json:
        print_json(dataclasses.asdict(report))
    else:
        declared = [(component["type"].lower(), component["name"]) for component in report.components]
        declared += [("llm_provider", client_type) for client_type in report.llm_providers]
        if declared:
            print_table(("TYPE", "NAME"), declared, {})
        for problem in report.problems:
            print_problem(problem.severity, problem.describe(folder))
        if not failed:
            print_text(f"{report.plugin_id} loads.")
    if failed:
        raise typer.Exit(1)


@commands.command(rich_help_panel=_PANEL)
def pack(
    folder: FolderArgument = HERE,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: ID-VERSION.zip, here.")
    ] = None,
) -> None:
    """Write a reproducible zip of a plugin, without local config, secrets, caches or data."""
    contents = gather(folder, without=output)
    path = output or HERE
    path = path / contents.zip_name if path.is_dir() else path
    digest = write_zip(contents, path)
    for name, why in contents.left_out.items():
        print_text(f"Left out {name} ({why})")
    print_text(f"Wrote {path}: {len(contents.files)} files, sha256 {digest}")


@commands.command(rich_help_panel=_PANEL)
def schema(document: Annotated[Document, typer.Argument(help="_manifest.json or plugbay.toml.")]) -> None:
    """Print a JSON Schema, with which an editor completes and checks the file."""
    print_json(manifest_schema() if document is Document.manifest else settings_schema())
