"""Messages between acceptance and history, and the memory that tells a duplicate.

A commit is the dearest step of a reply, so a message that begins at once is kept in a slot instead,
if it fits one. It leaves the slot when its row is committed, together with its place in history.
"""

import asyncio
import json
from collections import OrderedDict
from functools import partial
from itertools import count
from typing import NamedTuple

from plugbay_host.store.database import Database
from plugbay_host.store.history import Message
from plugbay_host.store.slots import Slots
from plugbay_runner.wire.codec import Encoder, decode

DUPLICATE_SECONDS = 300.0
MAX_KEYS = 100_000
PRUNE_EVERY = 256

_INSERT = "INSERT INTO inbox VALUES (?, ?, ?, ?, ?)"
_PRUNE = "DELETE FROM inbox WHERE id < ? AND message IS NULL AND id NOT IN (SELECT value FROM json_each(?))"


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
        self._slots = Slots(database.path.with_suffix(".inbox"))
        database.after_close.callback(self._slots.close)
        # By row: the slot, the key and the time of acceptance.
        self._in_slots: dict[int, tuple[int, str, float]] = {}
        rows = self._left_by_earlier_runs()
        self._seen = OrderedDict((key, (row, accepted)) for row, key, accepted, _, _ in rows)
        self._rows = count(rows[-1][0] + 1 if rows else 1)
        self._unfinished = [
            Unfinished(row, accepted, bool(begun), decode(packed)[-1])
            for row, _, accepted, begun, packed in rows
            if packed
        ]

    def take_unfinished(self) -> list[Unfinished]:
        unfinished, self._unfinished = self._unfinished, []
        return unfinished

    def has_seen(self, key: str, now: float) -> bool:
        seen = self._seen.get(key)
        return seen is not None and now - seen[1] < DUPLICATE_SECONDS

    async def add(self, key: str, message: Message, now: float, *, begun: bool) -> int:
        """Returns the message's row once it would survive a kill. Its key counts as seen from the call on."""
        row = next(self._rows)
        packed = self._encoder.encode([row, key, now, message])
        self._seen[key] = (row, now)
        self._seen.move_to_end(key)
        if row % PRUNE_EVERY == 0:
            self._prune(now)
        if begun and not self._database.is_behind and (slot := self._slots.put(packed)) is not None:
            self._in_slots[row] = slot, key, now
            return row
        try:
            await self._database.write(_INSERT, (row, key, now, int(begun), packed))
        except Exception:
            self._seen.pop(key, None)  # So that the gateway may try again.
            raise
        return row

    def begin(self, row: int) -> asyncio.Future[None]:
        """Await this before any plugin sees the message: no later run handles it again."""
        return self._database.write("UPDATE inbox SET begun = 1 WHERE id = ?", (row,))

    def finish(self, row: int) -> None:
        """Call it in the loop turn that puts the message in history, so that both commit together."""
        if row in self._in_slots:
            _, key, accepted = self._in_slots[row]
            self._database.defer(_INSERT, (row, key, accepted, 1, None), partial(self._leave_slot, row))
        else:
            self._database.defer("UPDATE inbox SET message = NULL WHERE id = ?", (row,))

    def _leave_slot(self, row: int) -> None:
        slot, _, _ = self._in_slots.pop(row)
        self._slots.free(slot)

    def _left_by_earlier_runs(self) -> list[tuple[int, str, float, int, bytes | None]]:
        rows = {each[0]: each for each in self._database.read_at_start("SELECT * FROM inbox")}
        for slot, packed in self._slots.found.items():
            row, key, accepted, _ = decode(packed)
            if row in rows:  # The host was killed between the commit and the erasing.
                self._slots.free(slot)
            else:
                rows[row] = row, key, accepted, 1, packed
                self._in_slots[row] = slot, key, accepted
        return sorted(rows.values())

    def _prune(self, now: float) -> None:
        while True:
            oldest_row, accepted = next(iter(self._seen.values()))
            if len(self._seen) <= MAX_KEYS and now - accepted < DUPLICATE_SECONDS:
                break
            self._seen.popitem(last=False)
        # Until its slot is erased, only its row tells the next run that a message is in history.
        self._database.defer(_PRUNE, (oldest_row, json.dumps(list(self._in_slots))))
