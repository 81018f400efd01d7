"""A plugin's `config.toml` on its worker, and how what the plugin writes there reaches the host's.

The worker remembers the version that both had last. So each side can tell whose edit is the new one,
also after a lost link. If both have edited, the operator's stands, and the plugin's is kept beside it.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Final

from plugbay_host.cluster.cargo import Berth, digest_of
from plugbay_host.errors import PlugbayError
from plugbay_host.files import write_atomically
from plugbay_host.plugins.config_file import CONFIG_NAME, ConfigFile

OUTVOTED_NAME: Final = f"{CONFIG_NAME}.from-worker"

# Replicas on several workers may report at once.
_taking = Lock()


class ConfigCopy:
    """On the worker, for one runner. `report` gets the digest of the shared version, and the edit."""

    def __init__(self, berth: Berth, report: Callable[[str, bytes], None]) -> None:
        self._berth = berth
        self._report = report
        self._record = berth.record.with_suffix(".config")
        self._seen: bytes | None = None
        self._reported: tuple[str, bytes] | None = None

    def adopt(self, hosts: bytes | None) -> None:
        """The host's file replaces this one, unless only the plugin has changed it."""
        digest, present = _digest(hosts), self._read()
        if present != hosts and (digest != self._shared() or present is None):
            self._report_edit(present)
            self._berth.put(CONFIG_NAME, hosts)
        self.agree(digest)

    def agree(self, digest: str) -> None:
        if digest != self._shared():
            write_atomically(self._record, digest.encode())

    def check(self, *, at_end: bool = False) -> None:
        """While the plugin runs, a file counts once it is seen twice alike, as it may be half written."""
        before, self._seen = self._seen, self._read()
        if at_end or self._seen == before:
            self._report_edit(self._seen)

    def _report_edit(self, present: bytes | None) -> None:
        if present is not None and (edit := (self._shared(), present)) != self._reported:
            self._reported = edit
            if edit[0] != _digest(present):
                self._report(*edit)

    def _shared(self) -> str:
        try:
            return self._record.read_text("ascii")
        except FileNotFoundError:
            return _digest(None)

    def _read(self) -> bytes | None:
        with suppress(PlugbayError, OSError):
            return ConfigFile(self._berth.folder).raw()
        return None


def take_edit(folder: Path, shared: str, edited: bytes) -> bool:
    """On the host. Return whether the edit is now its file. It blocks."""
    file = ConfigFile(folder)
    with _taking:
        if (hosts := file.raw()) == edited or _digest(hosts) == shared:
            file.restore(edited)
            return True
        write_atomically(folder / OUTVOTED_NAME, edited, 0o600)
        return False


def _digest(data: bytes | None) -> str:
    return "" if data is None else digest_of(data)
