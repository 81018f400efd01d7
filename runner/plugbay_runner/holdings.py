"""What a plugin holds that a second live copy could conflict with. It decides how a swap is done."""

import asyncio
import dis
import gc
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from uvloop.loop import TimerHandle  # type: ignore[attr-defined]

from plugbay_runner import system

_POOL_THREAD = "plugbay-pool"
_WRITING = os.O_WRONLY | os.O_RDWR
_NOT_STATE = (".py", ".pyc", "config.toml", "_manifest.json")
_LISTINGS = frozenset({"os.listdir", "os.scandir"})
_WATCHED_EVENTS = _LISTINGS | {"open", "os.rename", "os.remove", "sqlite3.connect"}
# All that `pass`, `...`, `return None` and a docstring compile to, in a plain or an async function.
_IDLE_INSTRUCTIONS = frozenset(
    {"RETURN_GENERATOR", "RESUME", "NOP", "POP_TOP", "LOAD_CONST", "LOAD_COMMON_CONSTANT", "RETURN_VALUE"}
    | {"LOAD_SMALL_INT", "CALL_INTRINSIC_1", "RERAISE"}
)


class Pool(ThreadPoolExecutor):
    """A thread pool that knows whether it is working, since idle threads hold nothing."""

    def __init__(self, size: int) -> None:
        super().__init__(size, _POOL_THREAD)
        self.jobs: set[Future[Any]] = set()

    def submit[**P, R](self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        job = super().submit(fn, *args, **kwargs)
        self.jobs.add(job)
        job.add_done_callback(self.jobs.discard)
        return job


class _NotedStat:
    """Finding that a file is not there yet is a read too, and raises no audit event."""

    def __init__(self, stat: Callable[..., os.stat_result], on_missing: Callable[[Any], None]) -> None:
        self._stat = stat
        self._on_missing = on_missing

    def __call__(self, path: Any, **options: Any) -> os.stat_result:
        try:
            return self._stat(path, **options)
        except FileNotFoundError:
            self._on_missing(path)
            raise

    # It equals the real one, because `shutil` looks for `os.stat` in sets such as `os.supports_dir_fd`.
    def __eq__(self, other: object) -> bool:
        return other is self or other is self._stat

    def __hash__(self) -> int:
        return hash(self._stat)


class Holdings:
    """Made before any plugin code runs, so that it can tell the runner's own things from the plugin's."""

    def __init__(self, on_source_written: Callable[[str], None]) -> None:
        self.wrote = False
        # Whether it looked for stored state, in its own `places` or the database, while it loaded.
        self.read = False
        self.places: tuple[str, ...] = ()
        self._loading = False
        self._on_source_written = on_source_written
        self._own_tasks = asyncio.all_tasks()
        self._own_threads = set(threading.enumerate())
        self._own_descriptors = system.sockets_and_written_files()
        self._pool = Pool(32)
        asyncio.get_running_loop().set_default_executor(self._pool)
        sys.addaudithook(self._audit)

    def tasks(self, besides: Collection[asyncio.Task[Any]]) -> set[asyncio.Task[Any]]:
        return asyncio.all_tasks().difference(self._own_tasks, besides)

    def resources(self) -> list[str]:
        """What the plugin has open, apart from tasks."""
        threads = set(threading.enumerate()) - self._own_threads
        held = {
            "a thread": self._pool.jobs or any(not t.name.startswith(_POOL_THREAD) for t in threads),
            "a child process": system.has_children(),
            "a socket or an open file": system.sockets_and_written_files() - self._own_descriptors,
        }
        return [what for what, found in held.items() if found]

    def may_have_written(self) -> bool:
        return self.wrote or system.had_children()

    def has_timers(self, besides: object) -> bool:
        """The loop does not list its timers. The collector does, and skips what the fork server froze."""
        now = asyncio.get_running_loop().time()
        timers = (found for found in gc.get_objects() if type(found) is TimerHandle and found is not besides)
        return any(not timer.cancelled() and timer.when() > now for timer in timers)

    def drop_listeners(self) -> None:
        for descriptor in system.sockets_and_written_files() - self._own_descriptors:
            system.stop_listening(descriptor)

    def used_database(self, *, writing: bool) -> None:
        self.read |= self._loading
        self.wrote |= writing

    @contextmanager
    def noting_reads(self) -> Iterator[None]:
        stat, lstat, self._loading = os.stat, os.lstat, True
        os.stat, os.lstat = _NotedStat(stat, self._note_read), _NotedStat(lstat, self._note_read)
        try:
            yield
        finally:
            os.stat, os.lstat, self._loading = stat, lstat, False

    def _note_read(self, target: Any, places: tuple[str, ...] = ()) -> None:
        if self._loading and not isinstance(target, int):
            path = os.path.abspath(os.fsdecode(target))  # noqa: PTH100
            self.read |= path.startswith(places or self.places) and not path.endswith(_NOT_STATE)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _WATCHED_EVENTS:
            return
        if event in _LISTINGS:
            # Not of its own folder, the first place, which imports list.
            self._note_read("." if args[0] is None else args[0], self.places[1:])
            return
        target = args[1] if event == "os.rename" else args[0]
        self._note_read(target)
        if isinstance(target, int) or (event == "open" and not args[2] & _WRITING):
            return
        path = os.fsdecode(target)
        if "__pycache__" in path or path in (os.devnull, ":memory:"):
            return
        self.wrote = True
        if path.endswith(".py"):
            self._on_source_written(path)


def does_nothing(function: object) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and all(step.opname in _IDLE_INSTRUCTIONS for step in dis.get_instructions(code))
