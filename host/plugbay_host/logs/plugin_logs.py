"""Each plugin's log: a size-rotated file of JSON lines that can be read back and followed."""

import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from io import FileIO
from itertools import chain, islice
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from plugbay_host.json_lines import line_of, open_to_add, read_backwards
from plugbay_host.logs.output import get_logger, timestamp

MAX_FILE_BYTES = 4 * 1024 * 1024
MAX_ENTRY_CHARACTERS = 32_000
FOLLOW_BACKLOG = 1000

_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "critical": logging.CRITICAL,
}

log = get_logger("plugbay_host.plugin")


class LogEntry(TypedDict):
    time: str
    level: str
    plugin: str
    generation: int
    source: str
    event: str


class PluginLogs:
    """Write and follow on the event loop; `tail` only reads files, so any thread or process may call it."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._own_file_bytes: dict[str, int] = {}
        self._files: dict[str, FileIO] = {}
        self._followers: defaultdict[str, set[MemoryObjectSendStream[LogEntry]]] = defaultdict(set)
        self._unwritable: set[str] = set()

    def limit(self, plugin_id: str, total_bytes: int) -> None:
        """Keep about this much of one plugin's log: the current file and the one before it."""
        self._own_file_bytes[plugin_id] = total_bytes // 2

    def write(self, plugin_id: str, generation: int, level: str, source: str, text: str) -> None:
        """Record one entry. A full disk loses it from the file and raises nothing."""
        level = level.lower() if level.lower() in _LEVELS else "info"
        if len(text) > MAX_ENTRY_CHARACTERS:
            text = f"{text[:MAX_ENTRY_CHARACTERS]} [{len(text) - MAX_ENTRY_CHARACTERS} more characters cut]"
        entry = LogEntry(
            time=timestamp(), level=level, plugin=plugin_id, generation=generation, source=source, event=text
        )
        self._keep(entry)
        for follower in self._followers.get(plugin_id, ()):
            with suppress(anyio.WouldBlock):
                follower.send_nowait(entry)
        log.log(_LEVELS[level], text, plugin=plugin_id, generation=generation, source=source)

    def tail(self, plugin_id: str, count: int) -> list[LogEntry]:
        """The last `count` entries, oldest first."""
        return list(islice(read_backwards(*self._paths(plugin_id)), count))[::-1]

    @asynccontextmanager
    async def follow(self, plugin_id: str) -> AsyncIterator[AsyncIterator[LogEntry]]:
        """Entries from now until `close`. A reader that falls `FOLLOW_BACKLOG` behind misses some."""
        send, receive = anyio.create_memory_object_stream[LogEntry](FOLLOW_BACKLOG)
        self._followers[plugin_id].add(send)
        with send, receive:
            try:
                yield receive
            finally:
                self._followers[plugin_id].discard(send)

    async def purge(self, plugin_id: str) -> None:
        self._close_file(plugin_id)
        for path in self._paths(plugin_id):
            await anyio.Path(path).unlink(missing_ok=True)

    def close(self) -> None:
        for plugin_id in list(self._files):
            self._close_file(plugin_id)
        for follower in chain.from_iterable(self._followers.values()):
            follower.close()
        self._followers.clear()

    def _paths(self, plugin_id: str) -> tuple[Path, Path]:
        """The current file and the one before it."""
        name = quote(plugin_id, safe="", errors="backslashreplace")
        return self._directory / f"{name}.jsonl", self._directory / f"{name}.jsonl.1"

    def _keep(self, entry: LogEntry) -> None:
        plugin_id = entry["plugin"]
        try:
            if (file := self._files.get(plugin_id)) is None:
                file = self._files[plugin_id] = open_to_add(self._paths(plugin_id)[0])
            file.write(line_of(entry))
            if file.tell() >= self._own_file_bytes.get(plugin_id, MAX_FILE_BYTES):
                self._close_file(plugin_id)
                Path.replace(*self._paths(plugin_id))
        except OSError as error:
            self._close_file(plugin_id)
            if plugin_id not in self._unwritable:
                self._unwritable.add(plugin_id)
                log.warning(f"Its log is not being saved: {error}", plugin=plugin_id)
        else:
            self._unwritable.discard(plugin_id)

    def _close_file(self, plugin_id: str) -> None:
        if file := self._files.pop(plugin_id, None):
            with suppress(OSError):
                file.close()
