"""An SQLite connection apart from the main one, so that its slow work holds up only its own users."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio

from plugbay_host.errors import PlugbayError

WORK_SECONDS = 20.0
_STEPS_PER_CLOCK_CHECK = 100_000


class SideFile:
    """Opened on first use. Without a `schema` it only reads. `when_full` says how to make room."""

    def __init__(self, path: Path, schema: str = "", *, max_mib: int = 0, when_full: str = "") -> None:
        self._path = path
        self._schema = schema
        self._max_mib = max_mib
        self._when_full = when_full
        self._connection: sqlite3.Connection | None = None
        self._turn = anyio.CapacityLimiter(1)
        self._deadline = 0.0

    async def run[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` in a thread, after the work that was asked for before it."""
        return await anyio.to_thread.run_sync(self._run, work, limiter=self._turn)

    async def close(self) -> None:
        self._deadline = 0.0
        await anyio.to_thread.run_sync(self._close, limiter=self._turn)

    def _run[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        self._deadline = time.monotonic() + WORK_SECONDS
        try:
            if not self._path.exists():  # Also when its plugin has been purged.
                self._close()
            self._connection = self._connection or self._open()
            return work(self._connection)
        except (sqlite3.Error, OSError) as error:
            raise PlugbayError(self._explain(error)) from error

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self._path, timeout=WORK_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.set_progress_handler(lambda: time.monotonic() > self._deadline, _STEPS_PER_CLOCK_CHECK)
            if self._schema:
                connection.executescript(
                    "PRAGMA page_size = 4096; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    f"PRAGMA journal_size_limit = {8 << 20}; PRAGMA foreign_keys = ON;"
                    f"PRAGMA max_page_count = {self._max_mib * 256}; {self._schema}"
                )
            else:
                connection.execute("PRAGMA query_only = ON")
        except BaseException:
            connection.close()
            raise
        return connection

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _explain(self, error: Exception) -> str:
        match getattr(error, "sqlite_errorname", ""):
            case "SQLITE_INTERRUPT":
                return f"The query took over {WORK_SECONDS:g} s. Narrow it with filters or a limit."
            case "SQLITE_FULL":
                return f"{self._path} is at its {self._max_mib} MiB, or the disk is full. {self._when_full}"
        return f"{self._path} cannot be used: {error}. Check its permissions, or restore it from a backup."


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield
