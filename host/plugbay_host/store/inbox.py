"""Messages between acceptance and history, and the memory that tells a duplicate."""

import asyncio
from collections import OrderedDict
from itertools import count
from typing import NamedTuple

from plugbay_host.store.database import Database
from plugbay_host.store.history import Message
from plugbay_runner.wire.codec import Encoder, decode

DUPLICATE_SECONDS = 300.0
MAX_KEYS = 100_000
PRUNE_EVERY = 256


class Unfinished(NamedTuple):
    """A message that an earlier run accepted and did not get into history."""

    row: int
    accepted: float
    begun: bool
    message: Message


class Inbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._encoder = Encoder()
        rows = database.read_at_start("SELECT id, key, accepted, begun, message FROM inbox ORDER BY id")
        self._seen = OrderedDict((key, (row, accepted)) for row, key, accepted, _, _ in rows)
        self._rows = count(rows[-1][0] + 1 if rows else 1)
        self._unfinished = [
            Unfinished(row, accepted, bool(begun), decode(message)[0])
            for row, _, accepted, begun, message in rows
            if message
        ]

    def take_unfinished(self) -> list[Unfinished]:
        unfinished, self._unfinished = self._unfinished, []
        return unfinished

    def has_seen(self, key: str, now: float) -> bool:
        seen = self._seen.get(key)
        return seen is not None and now - seen[1] < DUPLICATE_SECONDS

    async def add(self, key: str, message: Message, now: float, *, begun: bool, alone: bool = False) -> int:
        """Returns the message's row once it is committed. Its key counts as seen from the call on."""
        row, packed = next(self._rows), self._encoder.encode([message])
        self._seen[key] = (row, now)
        self._seen.move_to_end(key)
        if row % PRUNE_EVERY == 0:
            self._prune(now)
        write = self._database.write_alone if alone else self._database.write
        try:
            await write("INSERT INTO inbox VALUES (?, ?, ?, ?, ?)", (row, key, now, int(begun), packed))
        except Exception:
            self._seen.pop(key, None)  # So that the gateway may try again.
            raise
        return row

    def begin(self, row: int) -> asyncio.Future[None]:
        """Await this before any plugin sees the message: no later run handles it again."""
        return self._database.write("UPDATE inbox SET begun = 1 WHERE id = ?", (row,))

    def finish(self, row: int) -> None:
        """Call it in the loop turn that puts the message in history, so that both commit together."""
        self._database.defer("UPDATE inbox SET message = NULL WHERE id = ?", (row,))

    def _prune(self, now: float) -> None:
        while True:
            oldest_row, accepted = next(iter(self._seen.values()))
            if len(self._seen) <= MAX_KEYS and now - accepted < DUPLICATE_SECONDS:
                break
            self._seen.popitem(last=False)
        self._database.defer("DELETE FROM inbox WHERE id < ? AND message IS NULL", (oldest_row,))
