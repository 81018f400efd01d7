"""`worker` and `cluster`."""

import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
lazy import anyio

from plugbay_host.cli.client import Client, NoDaemon
from plugbay_host.cli.options import HERE, HomeOption, PluginArgument
from plugbay_host.cli.output import print_text
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
lazy from plugbay_host.cluster.broker import Broker
lazy from plugbay_host.cluster.credentials import FILE_NAME, Credentials
lazy from plugbay_host.cluster.setup import HOST, write_setup
lazy from plugbay_host.cluster.worker import work
lazy from plugbay_host.logs import configure_logging
lazy from plugbay_host.plugins.discovery import discover
lazy from plugbay_host.plugins.whereabouts import Register, is_stateless
lazy from plugbay_host.settings import load_settings
lazy from plugbay_host.settings.cluster import NAME_PATTERN, checked_url

commands = typer.Typer()
cluster = typer.Typer(no_args_is_help=True, help="Set up workers on other machines.")
commands.add_typer(cluster, name="cluster")


def checked_nats(url: str | None) -> str | None:
    if url is None:
        return None
    try:
        return checked_url(url)
    except ValueError as error:
        raise PlugbayError(f"--nats: {error}.") from None


InsecureOption = Annotated[
    bool, typer.Option("--insecure", help="Accept a broker without authentication or TLS.")
]


@commands.command()
def worker(
    nats: Annotated[str, typer.Option(metavar="URL", help="The broker.", callback=checked_nats)],
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable. Default: those in its credentials.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Default: the user in its credentials.")] = None,
    insecure: InsecureOption = False,
    home: HomeOption = HERE,
) -> None:
    """Run plugins for a host on another machine, until Ctrl-C or SIGTERM."""
    credentials = Credentials.of(own := Home(home))
    if not (name := name or (credentials.user if credentials else None)):
        raise PlugbayError(f"{own.state / FILE_NAME}: is missing. Copy it from `plugbay cluster init`.")
    labels = [_checked_name(each) for each in label or (credentials.labels if credentials else [])]
    configure_logging()
    broker = Broker(nats, credentials, insecure)
    anyio.run(work, own, broker, _checked_name(name), labels, backend_options={"use_uvloop": True})


@cluster.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write, on the broker's machine.")],
    address: Annotated[str, typer.Option(metavar="HOST", help="The name or IP by which it is reached.")],
    worker: Annotated[
        list[str], typer.Option(metavar="NAME[:LABEL,...]", help="A worker and its labels. Repeatable.")
    ],
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The broker's port.")] = 4222,
    listen: Annotated[str | None, typer.Option(metavar="IP", help="Default: the address.")] = None,
) -> None:
    """Write a broker's nats.conf, with TLS and a user for the host and each worker."""
    workers = {}
    for entry in worker:
        name, _, labels = entry.partition(":")
        if name == HOST or name in workers:
            raise PlugbayError(f"--worker {name}: that name is taken. Give each worker its own.")
        workers[_checked_name(name)] = [_checked_name(label) for label in labels.split(",") if label]
    for place in filter(None, (address, listen)):
        if not re.fullmatch(r"[A-Za-z0-9.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", place):
            raise PlugbayError(f"{place!r}: should be a machine's name or IP address, without a port.")
    write_setup(folder, address, _with_port(listen or address, port), workers)
    print_text(f"Start the broker: nats-server -c {shlex.quote(str(folder / 'nats.conf'))}")
    print_text(f"Copy each machine's .json file from {folder} to .plugbay/nats.json in its home. Then:")
    for command in ("run", "worker"):
        print_text(f"  plugbay {command} --nats tls://{_with_port(address, port)}")


@cluster.command()
def moved(
    plugin: PluginArgument,
    to: Annotated[str, typer.Argument(metavar="WORKER", help="A worker's name, or `host`.")],
    home: HomeOption = HERE,
) -> None:
    """Say that you have copied a disabled plugin's files to another machine."""
    if not (found := discover(own := Home(home)).get(plugin)):
        raise PlugbayError(f"No plugin in {own.plugins} has the id {plugin!r}.")
    if found.manifest and is_stateless(found.manifest, load_settings(own)):
        raise PlugbayError(f"{plugin} is stateless, so no files hold it. Set its `worker` in plugbay.toml.")
    with suppress(NoDaemon):
        if Client(home).get("plugins").get(plugin, {}).get("state") in ("serving", "starting"):
            raise PlugbayError(
                f"{plugin} is still running, so a copy would lack what it has yet to save. "
                f"Run `plugbay disable {shlex.quote(plugin)}`, copy its files again, and repeat this."
            )
    Register(own).move(plugin, None if to == "host" else _checked_name(to))
    print_text(f"From its next start, {plugin} uses the files on {to}.")


def _checked_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise PlugbayError(f'{name!r}: a name or label is up to 64 letters, digits, "_" and "-".')
    return name


def _with_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
