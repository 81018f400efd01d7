"""A plugin's `config.toml` on the host and its copy on a worker, which are kept alike.

The worker records the copy's lineage: the digest of the version that both had last, and of each edit that
it has reported since. While the host's file is one of those, only the plugin has changed anything, whatever
messages were lost. Otherwise the operator's file stands, and the plugin's is kept beside it.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Final

from plugbay_host.cluster.cargo import Berth, digest_of
from plugbay_host.errors import PlugbayError
from plugbay_host.files import write_atomically
from plugbay_host.plugins.config_file import CONFIG_NAME, ConfigFile

_OUTVOTED_NAME: Final = f"{CONFIG_NAME}.from-worker"
# Of edits that the host has not answered.
_REMEMBERED: Final = 8
_NO_FILE: Final = "none"

# Replicas on several workers may report at once.
_taking = Lock()


class ConfigCopy:
    """On the worker, for one runner. `report` gets the lineage and the edit."""

    def __init__(self, berth: Berth, report: Callable[[list[str], bytes], None]) -> None:
        # Unless a report waits for the host's file.
        self.answered = asyncio.Event()
        self.answered.set()
        self._berth = berth
        self._report = report
        self._record = berth.record.with_suffix(".config")
        self._seen: bytes | None = None
        self._reported: bytes | None = None

    def adopt(self, hosts: bytes | None) -> None:
        """The host's file replaces this one, unless only the plugin has changed it."""
        digest, present, lineage = _digest(hosts), self._read(), self._lineage()
        if present not in (hosts, None) and digest in lineage:
            lineage = lineage[lineage.index(digest) :]
        else:
            if present != hosts:
                self._report_edit(present)
                self._berth.put(CONFIG_NAME, hosts)
            lineage = [digest]
        self._remember(lineage)
        if len(lineage) == 1:
            self._reported = None
            self.answered.set()

    def check(self, *, at_end: bool = False) -> None:
        """While the plugin runs, a file counts once it is seen twice alike, as it may be half written."""
        before, self._seen = self._seen, self._read()
        if at_end or self._seen == before:
            with suppress(OSError):
                self._report_edit(self._seen)

    def _report_edit(self, present: bytes | None) -> None:
        if present is None or present == self._reported:
            return
        digest, lineage = _digest(present), self._lineage()
        if lineage != [digest]:
            if lineage[-1] != digest:
                self._remember([lineage[0], *lineage[1:][-_REMEMBERED:], digest])
            self._reported = present
            self.answered.clear()
            self._report(lineage, present)

    def _lineage(self) -> list[str]:
        try:
            return self._record.read_text("ascii").split(" ")
        except FileNotFoundError:
            return [_NO_FILE]

    def _remember(self, lineage: list[str]) -> None:
        if lineage != self._lineage():
            write_atomically(self._record, " ".join(lineage).encode())

    def _read(self) -> bytes | None:
        with suppress(PlugbayError, OSError):
            return ConfigFile(self._berth.folder).raw()
        return None


class ConfigOriginal:
    """On the host, for one runner. `send` gets the file's content."""

    def __init__(self, folder: Path, send: Callable[[bytes | None], None]) -> None:
        self.outvoted = folder / _OUTVOTED_NAME
        self._file = ConfigFile(folder)
        self._send = send
        self._sent: bytes | None = None
        self._seen: bytes | None = None
        self._in_order = asyncio.Lock()

    def send(self) -> None:
        with suppress(PlugbayError, OSError):
            self._sent = self._file.raw()
            self._send(self._sent)

    def check(self) -> None:
        """Even a new comment must travel, or the plugin's next edit would be one of an old file."""
        with suppress(PlugbayError, OSError):
            before, self._seen = self._seen, self._file.raw()
            if before == self._seen != self._sent:
                self.send()

    async def take(self, lineage: Sequence[object], edited: bytes) -> bool:
        """Return whether the edit is now the host's file. Either way, that file is the answer."""
        async with self._in_order:
            taken = await asyncio.to_thread(self._take, lineage, edited)
        self.send()
        return taken

    def _take(self, lineage: Sequence[object], edited: bytes) -> bool:
        with _taking:
            if (hosts := self._file.raw()) == edited or _digest(hosts) in lineage:
                self._file.restore(edited)
                return True
            write_atomically(self.outvoted, edited, 0o600)
            return False


def _digest(data: bytes | None) -> str:
    return _NO_FILE if data is None else digest_of(data)
