"""Reaches a home's installer: the daemon's if one runs, or else that of an idle host in this process."""

import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any
from urllib.parse import urlencode

lazy import anyio
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from plugbay_host.cli.client import Client, NoDaemon, audited
from plugbay_host.cli.output import print_problem
from plugbay_host.home import Home, HomeUnavailable
from plugbay_host.terminal import printable
lazy from plugbay_host.host import Host
lazy from plugbay_host.logs import configure_logging
lazy from plugbay_host.plugins.install import exchange
lazy from plugbay_host.runtime.installer import Installer


def granting(names: list[str]) -> str:
    return urlencode({"grant": names}, doseq=True)


def commit(home: Home, token: str, grant: list[str]) -> Any:
    with suppress(NoDaemon):
        return Client(home.root).post("installs", token, "commit", query=granting(grant))
    with audited(home, "install") as entry:
        installed = in_idle_host(home, lambda installer: installer.commit(token, grant))
        entry.plugin, entry.detail = installed.id, " ".join([installed.version, *grant])
    return asdict(installed)


def uninstall(home: Home, plugin_id: str, *, purge: bool) -> Any:
    with suppress(NoDaemon):
        return Client(home.root).delete("plugins", plugin_id, query=f"purge={purge}")
    with audited(home, "uninstall", plugin_id, "purge" * purge):
        return asdict(in_idle_host(home, lambda installer: installer.uninstall(plugin_id, purge=purge)))


def in_idle_host[T](home: Home, work: Callable[[Installer], Awaitable[T]]) -> T:
    async def run() -> T:
        async with Host(home.root, idle=True) as host:
            return await work(host.installer)

    # The outcome is printed, and the plugin's own output is in its log.
    configure_logging(json=False, level="critical")
    return anyio.run(run)


def settle(home: Home) -> None:
    """Undo or finish what a killed install left, before anything reads the plugins' folders."""
    for problem in recover(home):
        print_problem("warning", problem, err=True)


def recover(home: Home) -> list[str]:
    """Returns what cannot be settled."""
    if exchange.interrupted(home):
        with suppress(HomeUnavailable), home.lock():  # A host that has the lock is still at work.
            return exchange.recover(home)
    return []


@contextmanager
def progress_bar() -> Iterator[Callable[[str], None]]:
    """Yields a function that names the current step. Only a terminal is shown the bar."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda step: bar.update(task, description=printable(step, newline=" ")[:60])
