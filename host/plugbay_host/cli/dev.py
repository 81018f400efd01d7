"""`plugbay dev`: the daemon on a scratch home, whose plugins are links to the author's folders."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

import tomlkit

from plugbay_host.check import read_plugin
from plugbay_host.cli.serve import serve
from plugbay_host.documents import parse_toml
from plugbay_host.errors import PlugbayError
from plugbay_host.files import read_file
from plugbay_host.home import Home
from plugbay_host.host import Host
from plugbay_host.logs import configure_logging, get_logger
from plugbay_host.plugins.discovery import discover, is_plugin_folder, is_reserved
from plugbay_host.settings import MAX_SETTINGS_BYTES, SettingsError
from plugbay_host.tracebacks import authors_view

# Nothing may time out while the author looks at a breakpoint.
_DAY: Final = 86_400
_WHILE_DEBUGGING: Final = {
    "runtime": ("load_timeout", "swap_timeout", "call_timeout", "capability_timeout"),
    "limits": ("blocked_warning", "blocked_timeout"),
    "chat": ("hook_timeout",),
}

log = get_logger(__name__)


def develop(
    folders: list[Path], settings: Path | None, debug_port: int | None, grant: Sequence[str] = ()
) -> int:
    """Returns the exit status. The first folder is the one to debug."""
    with TemporaryDirectory(prefix="plugbay-dev-") as scratch:
        home = Home(Path(scratch))
        links = dict(_link(home, folder) for folder in dict.fromkeys(map(Path.resolve, folders)))
        values: dict[str, Any] = {}
        if settings:
            values = parse_toml(read_file(settings.resolve(), MAX_SETTINGS_BYTES), settings, SettingsError)
            links[home.settings_file] = settings
        if debug_port:
            subject = next(found for found in discover(home).values() if found.folder == next(iter(links)))
            _allow_debugging(values, subject.id, debug_port)
        home.settings_file.write_text(tomlkit.dumps(values), encoding="utf-8")
        configure_logging(level="info")
        companion = _Companion(links, grant)
        try:
            with companion.filtering_the_log():
                return serve(home.root, 0, chat=True, beside=companion.run)
        except PlugbayError as error:
            raise PlugbayError(authors_view(str(error), links)) from None


def _link(home: Home, folder: Path) -> tuple[Path, Path]:
    if not is_plugin_folder(folder):
        raise PlugbayError(f"{folder}: holds no plugin.py. Name a plugin's folder, or run `plugbay new`.")
    link = home.plugins / folder.name
    while is_reserved(link.name) or link.exists():
        link = link.with_name(f"_{link.name}")
    home.plugins.mkdir(exist_ok=True)
    link.symlink_to(folder)
    return link, folder


def _allow_debugging(values: dict[str, Any], plugin_id: str, port: int) -> None:
    values.setdefault("plugins", {}).setdefault(plugin_id, {})["debug_port"] = port
    for table, keys in _WHILE_DEBUGGING.items():
        values.setdefault(table, {}).update(dict.fromkeys(keys, _DAY))


class _Companion:
    """Does what an operator would, and reads each new version for mistakes. The log tells it when."""

    def __init__(self, links: dict[Path, Path], grant: Sequence[str]) -> None:
        self._links = links
        self._grant = grant
        self._loop: asyncio.AbstractEventLoop | None = None
        self._news = asyncio.Event()
        self._read: dict[str, str] = {}

    @contextmanager
    def filtering_the_log(self) -> Iterator[None]:
        (handler,) = logging.getLogger().handlers
        handler.addFilter(self._filter)
        yield
        handler.removeFilter(self._filter)

    async def run(self, host: Host) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            while True:
                self._news.clear()
                for plugin in list(host.fleet.plugins.values()):
                    with suppress(PlugbayError):  # A version that fails has been logged.
                        await self._approve(host, plugin.id)
                    if (current := plugin.current) and self._read.get(plugin.id) != current.snapshot.digest:
                        self._read[plugin.id] = current.snapshot.digest
                        for problem in await asyncio.to_thread(read_plugin, current.snapshot):
                            current.log("warning", problem.describe(current.snapshot.folder))
                await self._news.wait()
        finally:
            self._loop = None

    async def _approve(self, host: Host, plugin_id: str) -> None:
        permit = await host.fleet.permits.show(plugin_id)
        # Even `build` must be named: a plugin could otherwise leave its sandbox by writing a Dockerfile.
        if (waiting := permit.waiting) and set(permit.privileges) <= set(self._grant):
            log.info(f"Approving {', '.join(waiting)}", plugin=plugin_id)
            await host.fleet.permits.approve(plugin_id, self._grant)

    def _filter(self, record: logging.LogRecord) -> bool:
        if not isinstance(event := record.msg, dict):
            return True
        text = event["event"] = authors_view(str(event["event"]), self._links)
        if event.get("source") != "host":
            return True
        if self._loop:
            self._loop.call_soon_threadsafe(self._news.set)
        return "`plugbay approve " not in text
