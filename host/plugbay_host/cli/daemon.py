"""`run` and `status`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from plugbay_host.cli.client import Client
from plugbay_host.cli.options import HERE, HomeOption, JsonOption
from plugbay_host.cli.output import print_json, print_problem, print_table, print_text
from plugbay_host.cli.worker import InsecureOption, checked_nats
from plugbay_host.home import Home
lazy from plugbay_host.cli.serve import serve
lazy from plugbay_host.logs import configure_logging

DEFAULT_PORT = 7529
_STATE_STYLES = {"serving": "green", "failed": "bold red", "disabled": "dim"}
_FIGURES = ("MEMORY", "CPU", "CALLS", "ERRORS", "P99", "RESTARTS")

LogFormat = StrEnum("LogFormat", ["text", "json"])
LogLevel = StrEnum("LogLevel", ["debug", "info", "warning", "error"])

commands = typer.Typer()


@commands.command()
def run(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The API's port on 127.0.0.1; 0 picks one.")
    ] = DEFAULT_PORT,
    chat: Annotated[bool, typer.Option("--chat", help="Chat here, and stop when the chat ends.")] = False,
    log_format: Annotated[LogFormat, typer.Option(help="How logs look on stderr.")] = LogFormat.text,
    log_level: Annotated[
        LogLevel | None, typer.Option(help="The least that is shown. Default: info, or warning with --chat.")
    ] = None,
    nats: Annotated[
        str | None, typer.Option(metavar="URL", help="The broker that workers join.", callback=checked_nats)
    ] = None,
    insecure: InsecureOption = False,
    home: HomeOption = HERE,
) -> None:
    """Run the plugins until Ctrl-C or SIGTERM."""
    (place := Home(home)).require_folder()
    configure_logging(json=log_format is LogFormat.json, level=log_level or ("warning" if chat else "info"))
    cluster = {key: value for key, value in (("nats", nats), ("insecure", insecure)) if value}
    raise typer.Exit(serve(place.root, port, chat=chat, cluster=cluster))


@commands.command()
def status(as_json: JsonOption = False, home: HomeOption = HERE) -> None:
    """Show what is running, and what is wrong."""
    client = Client(home)
    plugins = client.get("plugins")
    if as_json:
        print_json(plugins)
    elif not plugins:
        print_text(f"No plugins yet. Put each in a folder of its own in {client.home.plugins}")
    else:
        print_table(
            ("PLUGIN", "STATE", "VERSION", "GENERATION", "PID", *_FIGURES),
            (_row(plugin_id, plugin) for plugin_id, plugin in plugins.items()),
            _STATE_STYLES,
        )
        for plugin_id, plugin in plugins.items():
            if progress := plugin["progress"]:
                print_text(f"{plugin_id}: {progress}")
            if error := plugin["error"]:
                print_problem(
                    "error", error if error.startswith(f"{plugin_id} ") else f"{plugin_id}: {error}"
                )
            elif crash := plugin["last_crash"]:
                print_text(f"{plugin_id} last crashed: {crash.splitlines()[0]}")
            for warning in plugin["warnings"]:
                print_problem("warning", f"{plugin_id}: {warning}")


def _row(plugin_id: str, plugin: dict[str, Any]) -> tuple[object, ...]:
    memory, cpu, latency = plugin["memory_bytes"], plugin["cpu_percent"], plugin["latency_p99_ms"]
    return (
        *(plugin_id, plugin["state"], plugin["version"] or None, plugin["generation"] or None),
        f"on {', '.join(plugin['workers'])}" if plugin["workers"] else plugin["pid"],
        None if memory is None else f"{memory / 2**20:.0f} MiB",
        None if cpu is None else f"{cpu:.0f}%",
        plugin["calls"],
        plugin["errors"],
        None if latency is None else f"{latency:,.1f} ms",
        plugin["restarts"],
    )
