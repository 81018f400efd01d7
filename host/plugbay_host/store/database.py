"""One SQLite file that never makes the event loop wait.

A commit in WAL mode is a few writes to the page cache: cheaper than a hop to a thread, and safe
from a killed process. So commits run on the loop, one for all the writes of a loop turn. Whatever
can block runs in a thread: queries, checkpoints (the only fsyncs), large batches and lock waits.
Other commits would lag there: on a busy loop the thread waits for the GIL after each statement.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import chain
from operator import length_hint
from pathlib import Path
from time import monotonic
from typing import Any, Self

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger
from plugbay_host.store.schema import migrate

log = get_logger()

DEFER_SECONDS = 0.01
MAX_LAG_SECONDS = 0.2
CHECKPOINT_SECONDS = 5.0
# Past this the log is cut back, and growing again is slow.
LOG_LIMIT_BYTES = 64 * 1024 * 1024
CHECKPOINT_BYTES = LOG_LIMIT_BYTES // 2
LOOP_BATCH_BYTES = 256 * 1024
LOCK_WAIT_MS = 10_000
MAX_UNWRITTEN_BYTES = 4 * 1024 * 1024
READERS = 2

_BYTES_PER_VALUE = 32
# The log takes whole pages, of tables and indexes. Roughly this much, beside the values:
_LOG_BYTES_PER_COMMIT = 12 * 1024
_LOG_BYTES_PER_WRITE = 3 * 1024
_REFUSALS = (sqlite3.Error, ValueError, OverflowError)


@dataclass(slots=True)
class _Write:
    sql: str
    parameters: Sequence[Any]
    committed: asyncio.Future[None] | None
    on_commit: Callable[[], None] | None = None


class Database:
    """Open it with `async with`. Leaving commits whatever is still queued."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # What is needed until the last commit.
        self.after_close = ExitStack()
        self._queued: list[_Write] = []
        self._deferred: list[_Write] = []
        self._deferred_unread = False
        # Deferred statements that the file would not take. They go first in the next commit.
        self._unwritten: list[_Write] = []
        self._is_refusing = False
        # Whether a queued or lent write is awaited. New work should then queue behind it.
        self._is_awaited = False
        self._is_closing = False
        self._log_bytes = 0
        self._copying: asyncio.Future[None] | None = None
        self._checkpoint_timer: asyncio.TimerHandle | None = None
        self._checkpoint_due = False
        # While this is set a thread has the writer, and writes queue up.
        self._lent: asyncio.Future[None] | None = None
        self._lent_at = 0.0
        self._idle_readers: list[sqlite3.Connection] = []
        self._scan_slots = anyio.CapacityLimiter(READERS)
        self._look_up_slots = anyio.CapacityLimiter(READERS)
        self._open = False

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        try:
            self._writer = await anyio.to_thread.run_sync(self._open_writer)
        except (sqlite3.Error, OSError) as error:
            raise self._unusable(error) from error
        self._open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True), self.after_close:
            self._is_closing = True
            self.commit_deferred()
            while busy := self._lent or self._copying:
                await asyncio.wait([busy])
            self._open = False
            if self._unwritten:
                log.error("A write was lost", path=str(self.path), writes=len(self._unwritten))
            if self._checkpoint_timer:
                self._checkpoint_timer.cancel()
            await anyio.to_thread.run_sync(self._close)

    @property
    def is_behind(self) -> bool:
        """Whether a commit may well fail, or a thread has the writer for long or while a write is awaited."""
        if self._lent and (self._is_awaited or monotonic() - self._lent_at > MAX_LAG_SECONDS):
            return True
        return self._is_refusing

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> asyncio.Future[None]:
        """Queue a statement now. The future is done once it would survive a killed host."""
        if not self._open:
            raise PlugbayError(f"{self.path} is closed: the host is not running.")
        committed = self._loop.create_future()
        if not self._queued:
            self._loop.call_soon(self._flush)
        self._queued.append(_Write(sql, parameters, committed))
        self._is_awaited = True
        return committed

    def defer(
        self, sql: str, parameters: Sequence[Any] = (), on_commit: Callable[[], None] | None = None
    ) -> None:
        """Commit a statement within `DEFER_SECONDS`, off the path of whoever is waiting for a reply.

        Deferred statements keep their order, and those of one loop turn commit together. A later `read`
        sees them, unless the file is locked or the disk full. Then they are tried again. A loss is logged.
        """
        if not self._deferred:
            self._loop.call_later(DEFER_SECONDS, self.commit_deferred)
        self._deferred.append(_Write(sql, parameters, None, on_commit))
        self._deferred_unread = True

    def insist(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """Commit a statement now, or count as behind until it is."""
        self.defer(sql, parameters)
        self._is_awaited = True
        self.commit_deferred()

    def commit_deferred(self) -> None:
        """Commit them now, or at least before any later write."""
        self._queued += self._deferred
        self._deferred = []
        self._flush()

    async def read(self, sql: str, parameters: Sequence[Any] = (), *, quick: bool = False) -> list[Any]:
        """The rows of a query, as tuples. `quick` is for a few rows by index, which never wait for a scan."""
        return await self.read_as(tuple, sql, parameters, quick=quick)

    async def read_as(
        self, convert: Callable[[Any], Any], sql: str, parameters: Sequence[Any] = (), *, quick: bool = False
    ) -> list[Any]:
        """The rows of a query, each passed through `convert` off the event loop."""
        await self.settle()
        slots = self._look_up_slots if quick else self._scan_slots
        try:
            return await anyio.to_thread.run_sync(self._query, convert, sql, parameters, limiter=slots)
        except UnicodeEncodeError:
            raise PlugbayError("The text to look for has half of a surrogate pair. Remove it.") from None
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    async def settle(self) -> None:
        """Commit the deferred statements, so that any connection sees them, if the file takes any."""
        if self._deferred_unread:
            self.commit_deferred()
            if self._lent and not self._unwritten:
                with suppress(PlugbayError):
                    await self.write("SELECT 1")
            self._deferred_unread = bool(self._deferred or self._lent or self._unwritten)

    def read_at_start(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Query on the calling thread: for the constructors that fill a cache before anything is served."""
        try:
            return self._query(tuple, sql, parameters)
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path, timeout=LOCK_WAIT_MS / 1000, isolation_level=None, check_same_thread=False
        )

    def _open_writer(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(mode=0o600)  # It holds private conversations.
        writer = self._connect()
        try:
            writer.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0;"
                f"PRAGMA journal_size_limit = {LOG_LIMIT_BYTES};"
            )
            writer.execute("PRAGMA wal_checkpoint(PASSIVE)")  # A killed host leaves its log.
            migrate(writer, self.path)
            _start_log(writer)
            writer.execute("PRAGMA busy_timeout = 0")
        except BaseException:
            writer.close()
            raise
        return writer

    def _close(self) -> None:
        with closing(self._writer):
            for reader in self._idle_readers:
                reader.close()

    def _query(self, convert: Callable[[Any], Any], sql: str, parameters: Sequence[Any]) -> list[Any]:
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = self._connect()
            reader.execute("PRAGMA query_only = ON")
        try:
            # A cursor that is left open would keep this reader on its old snapshot.
            with closing(reader.execute(sql, parameters)) as rows:
                return [convert(row) for row in rows]
        finally:
            self._idle_readers.append(reader)

    def _copy_log(self) -> None:
        """Do most of a long checkpoint beside the writer, which is then needed only for the rest."""

        held = ExitStack()

        def copy() -> None:
            # The checkpoint that follows reports any failure.
            with suppress(sqlite3.Error), closing(self._connect()) as copier:
                # While a reader is in the log, no commit on the loop can start a new one, and sync.
                held.enter_context(closing(self._connect())).executescript("BEGIN; PRAGMA user_version")
                copier.execute("PRAGMA wal_checkpoint(PASSIVE)")

        def copied(_: object) -> None:
            held.close()
            self._copying = None
            self._request_checkpoint()

        self._copying = self._loop.run_in_executor(None, copy)
        self._copying.add_done_callback(copied)

    def _request_checkpoint(self) -> None:
        if self._checkpoint_timer:
            self._checkpoint_timer.cancel()
        self._checkpoint_timer = None
        if self._copying:
            return
        if not self._is_closing:  # Each try would outlast the timer, for as long as a lock is held.
            self._checkpoint_due = True
            self._flush()

    def _flush(self) -> None:
        if self._lent or not self._open:
            return
        batch, self._queued = self._unwritten + self._queued, []
        size = _size(batch)
        if batch:
            self._log_bytes += size + _LOG_BYTES_PER_COMMIT + len(batch) * _LOG_BYTES_PER_WRITE
        if self._checkpoint_due or size > LOOP_BATCH_BYTES:
            self._lend(batch)
        elif batch:
            try:
                errors = self._commit(batch)
            except sqlite3.Error:  # Mostly another program's lock, which the thread can wait out.
                self._lend(batch)
            else:
                self._is_awaited = False
                self._committed(batch, errors)

    def _commit(self, batch: list[_Write]) -> dict[int, Exception]:
        """Run one transaction. Returns, by position, the statements that failed on their own."""
        writer = self._writer
        errors: dict[int, Exception] = {}
        writer.execute("BEGIN IMMEDIATE")
        try:
            for position, write in enumerate(batch):
                try:
                    writer.execute(write.sql, write.parameters)
                except _REFUSALS as error:
                    if not writer.in_transaction or _is(error, "SQLITE_FULL", "SQLITE_IOERR"):
                        raise
                    errors[position] = error
            writer.execute("COMMIT")
        finally:
            writer.rollback()
        return errors

    def _lend(self, batch: list[_Write]) -> None:
        checkpoint, self._checkpoint_due = self._checkpoint_due, False
        errors: dict[int, Exception] = {}
        refusal: sqlite3.Error | None = None

        def work() -> None:
            nonlocal refusal
            self._writer.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_MS}")
            try:
                errors.update(self._commit(batch))
            except sqlite3.Error as error:
                refusal = error
            finally:
                self._writer.execute("PRAGMA busy_timeout = 0")
            if checkpoint:
                self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)")
                _start_log(self._writer)

        def take_back(done: asyncio.Future[None]) -> None:
            self._lent = None
            if error := done.exception():
                log.warning("The database was not checkpointed", path=str(self.path), error=str(error))
            if refusal and batch:
                self._refused(batch, refusal)
            elif batch:
                self._committed(batch, errors)
            elif not refusal:
                self._is_refusing = False
            if self._queued or self._checkpoint_due:
                self._flush()
            self._is_awaited &= self._lent is not None

        if checkpoint:
            self._log_bytes = 0
        self._lent, self._lent_at = self._loop.run_in_executor(None, work), monotonic()
        self._lent.add_done_callback(take_back)

    def _committed(self, batch: list[_Write], errors: dict[int, Exception]) -> None:
        self._is_refusing, self._unwritten = False, []
        self._report(batch, errors)

    def _refused(self, batch: list[_Write], refusal: sqlite3.Error) -> None:
        """Fail the writes that somebody waits for. The next checkpoint, at the latest, tries the others."""
        deferred = [write for write in batch if write.committed is None]
        if not isinstance(refusal, sqlite3.OperationalError):
            # What a damaged file refuses it will refuse again, and with it every later write.
            failed, self._unwritten = batch, []
        elif _size(deferred) > MAX_UNWRITTEN_BYTES:
            failed = batch[len(self._unwritten) :]
        else:
            if deferred and not self._unwritten:
                log.warning("Writes are put off", error=str(self._unusable(refusal)))
            failed, self._unwritten = [write for write in batch if write.committed is not None], deferred
        self._is_refusing = True
        self._report(failed, dict.fromkeys(range(len(failed)), refusal))

    def _report(self, batch: list[_Write], errors: dict[int, Exception]) -> None:
        lost = []
        for position, write in enumerate(batch):
            error, committed = errors.get(position), write.committed
            if write.on_commit and not error:
                write.on_commit()
            if committed is None or committed.done():
                if error:
                    lost.append(error)
            elif error:
                committed.set_exception(self._unusable(error))
            else:
                committed.set_result(None)
        if lost:
            log.error("A write was lost", error=str(self._unusable(lost[0])), writes=len(lost))
        if self._log_bytes >= CHECKPOINT_BYTES and not (self._copying or self._checkpoint_due):
            self._copy_log()
        elif not self._checkpoint_timer:
            self._checkpoint_timer = self._loop.call_later(CHECKPOINT_SECONDS, self._request_checkpoint)

    def _unusable(self, error: Exception) -> PlugbayError:
        if _is(error, "SQLITE_CORRUPT", "SQLITE_NOTADB"):
            return PlugbayError(
                f"{self.path} is damaged ({error}). "
                "Restore it from a backup, or move it away to start with no history."
            )
        return PlugbayError(
            f"{self.path} cannot be used: {error}. "
            "Check its permissions, the free disk space, and that no other program is writing to it."
        )


def _is(error: Exception, *codes: str) -> bool:
    """Whether it has one of these result codes, or an extended form of one."""
    return getattr(error, "sqlite_errorname", "").startswith(codes)


def _start_log(writer: sqlite3.Connection) -> None:
    """The first commit after a checkpoint syncs the log's header, so make that commit here."""
    (version,) = writer.execute("PRAGMA user_version").fetchone()
    writer.execute(f"PRAGMA user_version = {version}")


def _size(batch: list[_Write]) -> int:
    """Roughly the bytes that the statements write."""
    values = list(chain.from_iterable([write.parameters for write in batch]))
    return sum(map(length_hint, values)) + _BYTES_PER_VALUE * len(values)
