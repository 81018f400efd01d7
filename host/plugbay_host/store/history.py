"""Messages, received and sent."""

import re
import sys
from dataclasses import dataclass
from itertools import count
from typing import Any

from pydantic_core import from_json, to_json

from plugbay_host.errors import PlugbayError
from plugbay_host.store.database import Database

Message = dict[str, Any]

MAX_RESULTS = 20_000
QUICK_RESULTS = 200

# Quotes inside text are escaped, so this finds the media of a message however deep they are forwarded.
_MEDIA_HASH = re.compile(r'"hash":"([0-9a-f]{64})"')


@dataclass(frozen=True, slots=True)
class Span:
    """Which messages a query is about. Both ends are inclusive."""

    start: float = 0.0
    end: float = sys.float_info.max
    chat_id: str | None = None
    without_bot: bool = False
    without_commands: bool = False

    def where(self) -> tuple[str, list[Any]]:
        clause = "timestamp BETWEEN ? AND ?"
        parameters: list[Any] = [self.start, self.end]
        if self.chat_id is not None:
            clause += " AND chat_id = ?"
            parameters.append(self.chat_id)
        if self.without_bot:
            clause += " AND NOT from_bot"
        if self.without_commands:
            clause += " AND NOT is_command"
        return clause, parameters


class History:
    """Takes and gives message dicts without media bytes."""

    def __init__(self, database: Database) -> None:
        self._database = database
        [(last_row,)] = database.read_at_start("SELECT coalesce(max(id), 0) FROM messages")
        self._rows = count(last_row + 1)

    def put(self, message: Message, row: int | None = None) -> int:
        """Add a message, or replace the one in `row`. Returns its row."""
        row = row or next(self._rows)
        timestamp, encoded = float(message["timestamp"]), _as_json(message)
        self._database.defer(
            "REPLACE INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                row,
                message["message_id"],
                message["session_id"],
                timestamp,
                message["message_info"]["user_info"]["user_id"] == message["account_id"],
                message["is_command"],
                encoded,
            ),
        )
        for digest in _MEDIA_HASH.findall(encoded) if '"hash":"' in encoded else ():
            self._database.defer(
                "INSERT INTO media VALUES (?, ?) "
                "ON CONFLICT (digest) DO UPDATE SET last_used = max(last_used, excluded.last_used)",
                (digest, timestamp),
            )
        return row

    async def find(self, message_id: str, chat_id: str | None = None) -> Message | None:
        """The newest message with that id. Ids are not unique across chats."""
        in_chat, parameters = ("AND chat_id = ?", [message_id, chat_id]) if chat_id else ("", [message_id])
        found = await self._select(
            f"INDEXED BY messages_by_id WHERE message_id = ? {in_chat} "
            "ORDER BY timestamp DESC, id DESC LIMIT 1",
            parameters,
            quick=True,
        )
        return found[0] if found else None

    async def during(self, span: Span, limit: int = 0, *, earliest: bool = False) -> list[Message]:
        """The latest or earliest `limit` messages (0 for all), oldest first."""
        clause, parameters = span.where()
        order = "ASC" if earliest else "DESC"
        found = await self._select(
            f"WHERE {clause} ORDER BY timestamp {order}, id {order} LIMIT ?",
            [*parameters, min(limit or sys.maxsize, MAX_RESULTS + 1)],
            quick=0 < limit <= QUICK_RESULTS,
        )
        if len(found) > MAX_RESULTS:
            raise PlugbayError(
                f"More than {MAX_RESULTS} messages match. Pass a smaller `limit` or a shorter time span."
            )
        return found if earliest else found[::-1]

    async def count(self, span: Span) -> int:
        clause, parameters = span.where()
        [(total,)] = await self._database.read(f"SELECT count(*) FROM messages WHERE {clause}", parameters)
        return int(total)

    async def _select(self, tail: str, parameters: list[Any], *, quick: bool) -> list[Message]:
        return await self._database.read_as(
            lambda row: from_json(row[0]), f"SELECT message FROM messages {tail}", parameters, quick=quick
        )


def _as_json(message: Message) -> str:
    """In the free-form parts, what JSON cannot hold becomes text."""
    return to_json(message, bytes_mode="base64", inf_nan_mode="null", fallback=str).decode()
