"""Fires whatever has a schedule, once per due time, on one timer.

The next due time is in the database before a run starts, so no swap, crash or restart repeats one.
Due times that pass while the host is down, or while the last run is still going, become one run.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import datetime
from time import time
from typing import Final, NamedTuple

from plugbay_host.runtime.background import Background
from plugbay_host.runtime.schedules import Schedule
from plugbay_host.store.database import Database

# The timer counts elapsed time, so it must look at the clock again after a suspend or an adjustment.
LONGEST_SLEEP: Final = 60.0
LATE: Final = 60.0
RETRY_SECONDS: Final = 1.0

type Key = tuple[str, str]
type Fire = Callable[[datetime], Awaitable[object]]


class NotStarted(Exception):
    """Raised by a `Fire` that did nothing at all. Its due time stays owed."""


class _Entry(NamedTuple):
    schedule: Schedule
    fire: Fire


class _Next(NamedTuple):
    schedule: str
    due: float


class Scheduler:
    """Entries are named by owner, such as a plugin's id, and name. Make it once the database is open."""

    def __init__(self, database: Database, background: Background) -> None:
        self._database = database
        self._background = background
        self._entries: dict[Key, _Entry] = {}
        self._running: set[Key] = set()
        self._changed = asyncio.Event()
        self._timer: asyncio.Task[None] | None = None
        rows = database.read_at_start("SELECT owner, name, schedule, due FROM due_times")
        self._next = {(owner, name): _Next(schedule, due) for owner, name, schedule, due in rows}

    def start(self) -> None:
        self._timer = self._background.spawn(self._keep_time())

    def stop(self) -> None:
        """Start no more runs."""
        if self._timer:
            self._timer.cancel()

    def set(self, owner: str, name: str, schedule: Schedule, fire: Fire) -> None:
        """Add or replace an entry. It keeps its due time, unless the schedule has changed."""
        key = owner, name
        self._entries[key] = _Entry(schedule, fire)
        if key not in self._next or self._next[key].schedule != str(schedule):
            self._save(key, _Next(str(schedule), schedule.next_due(after=time())))
        self._changed.set()

    def pause(self, owner: str, name: str) -> None:
        """Stop firing an entry, and remember when it is due."""
        self._entries.pop((owner, name), None)

    def forget(self, owner: str, *, keep: Collection[str] = ()) -> None:
        for key in [key for key in self._next if key[0] == owner and key[1] not in keep]:
            del self._next[key]
            self._entries.pop(key, None)
            self._database.write("DELETE FROM due_times WHERE owner = ? AND name = ?", key)

    def next_due(self, owner: str, name: str) -> datetime | None:
        entry = self._entries.get((owner, name))
        return entry.schedule.as_datetime(self._next[owner, name].due) if entry else None

    async def _keep_time(self) -> None:
        while True:
            self._changed.clear()
            now, soonest = time(), math.inf
            for key in self._entries.keys() - self._running:
                if (due := self._next[key].due) <= now:
                    self._running.add(key)
                    self._background.spawn(self._run(key))
                else:
                    soonest = min(soonest, due)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(soonest - now, LONGEST_SLEEP) if self._entries else None):
                    await self._changed.wait()

    async def _run(self, key: Key) -> None:
        try:
            if key in self._entries:
                await self._fire(key)
        finally:
            self._running.discard(key)
            self._changed.set()

    async def _fire(self, key: Key) -> None:
        schedule, fire = self._entries[key]
        owed, now = self._next[key], time()
        due = owed.due
        if not schedule.catch_up and due < now - LATE:
            due = schedule.next_due(after=now - LATE, previous=due)
        if due > now:
            await self._save(key, owed._replace(due=due))
            return
        following = owed._replace(due=schedule.next_due(after=now, previous=due))
        await self._save(key, following)
        try:
            await fire(schedule.as_datetime(due))
        except NotStarted:
            if self._next.get(key) is following:
                await self._save(key, owed)
            await asyncio.sleep(RETRY_SECONDS)

    def _save(self, key: Key, upcoming: _Next) -> asyncio.Future[None]:
        self._next[key] = upcoming
        return self._database.write("REPLACE INTO due_times VALUES (?, ?, ?, ?)", (*key, *upcoming))
