"""Where everything lives in a home. Standard library only: every command imports this."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from plugbay_host.errors import PlugbayError


class HomeUnavailable(PlugbayError):
    """The home cannot be written, or another host has it."""


@dataclass(frozen=True)
class Home:
    """Names paths and creates none, except in `lock`."""

    root: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "root", Path(self.root).expanduser().resolve())

    @property
    def plugins(self) -> Path:
        return self.root / "plugins"

    @property
    def settings_file(self) -> Path:
        return self.root / "plugbay.toml"

    @property
    def state(self) -> Path:
        return self.root / ".plugbay"

    @property
    def database(self) -> Path:
        return self.state / "plugbay.db"

    @property
    def snapshots(self) -> Path:
        return self.state / "snapshots"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def daemon_file(self) -> Path:
        return self.state / "daemon.json"

    def data_dir(self, plugin_id: str) -> Path:
        return self.root / "data" / "plugins" / plugin_id

    def tables_dir(self, plugin_id: str) -> Path:
        return self.state / "tables" / plugin_id

    def temp_dir(self, plugin_id: str) -> Path:
        return self.root / "temp" / "plugins" / plugin_id

    def require_folder(self) -> None:
        """A mistyped --home must not quietly become a new home."""
        if not self.root.is_dir():
            raise HomeUnavailable(
                f"{self.root}: there is no such folder. Create it; an empty one is a valid home."
            )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be this home's only host. The kernel frees the lock however the process ends."""
        self._require_utf8()
        try:
            self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.state.chmod(0o700)
            descriptor = os.open(self.state / "lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        except OSError as error:
            raise HomeUnavailable(
                f"{self.state}: {error.strerror}. Choose a home folder that you can write to."
            ) from error
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                holder = os.read(descriptor, 20).decode(errors="replace") or "unknown"
                raise HomeUnavailable(
                    f"Another host (pid {holder}) is already running in {self.root}. "
                    "Stop it, or choose another home with --home."
                ) from None
            os.ftruncate(descriptor, 0)
            os.write(descriptor, str(os.getpid()).encode())
            yield
        finally:
            os.close(descriptor)

    def _require_utf8(self) -> None:
        """Runners and the watcher take every path for UTF-8."""
        if sys.getfilesystemencoding() == "ascii":
            raise HomeUnavailable("Python reads file names as ASCII here. Start it with PYTHONUTF8=1.")
        if os.fsencode(self.root) != str(self.root).encode(errors="replace"):
            raise HomeUnavailable(f"{self.root}: the path is not UTF-8. Rename it, in a UTF-8 locale.")
