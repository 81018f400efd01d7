"""What the bot has used: model requests, tool calls and time online."""

import asyncio
import time
from typing import Final, NamedTuple

from plugbay_host.store.database import Database

HEARTBEAT_SECONDS: Final = 60.0


class ModelUse(NamedTuple):
    """A row of `model_usage`: one request that a model answered."""

    timestamp: float
    model_name: str
    model_assign_name: str
    model_api_provider_name: str
    session_id: str
    task_name: str
    request_type: str
    time_cost: float
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_cache_hit_tokens: int
    prompt_cache_miss_tokens: int
    cost: float


_INSERT_USE: Final = (
    f"INSERT INTO model_usage ({', '.join(ModelUse._fields)}) "
    f"VALUES ({', '.join('?' * len(ModelUse._fields))})"
)


class Usage:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._online_since = self._last_beat = time.time()

    def record(self, use: ModelUse) -> None:
        self._database.defer(_INSERT_USE, use)

    def record_tool_call(self, tool_name: str, session_id: str = "", *, success: bool = True) -> None:
        self._database.defer(
            "INSERT INTO tool_calls (timestamp, tool_name, session_id, success) VALUES (?, ?, ?, ?)",
            (time.time(), tool_name, session_id, success),
        )

    def totals_at_start(self, since: float) -> list[tuple[str, int, int, float]]:
        """Request type, requests, tokens and cost."""
        return self._database.read_at_start(
            "SELECT request_type, count(*), sum(total_tokens), sum(cost) FROM model_usage "
            "WHERE timestamp >= ? GROUP BY 1",
            (since,),
        )

    def requests_at_start(self, since: float) -> list[tuple[str, float]]:
        """Request type and time, the oldest first."""
        return self._database.read_at_start(
            "SELECT request_type, timestamp FROM model_usage WHERE timestamp >= ? ORDER BY timestamp",
            (since,),
        )

    async def track_online_time(self) -> None:
        """Runs until cancelled. A host that is killed loses one heartbeat at most."""
        try:
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                self.note_online()
        finally:
            self.note_online()

    def note_online(self) -> None:
        now = time.time()
        if not 0 <= now - self._last_beat <= 2 * HEARTBEAT_SECONDS:
            self._online_since = now  # The machine slept, or its clock was set.
        self._last_beat = now
        self._database.defer("REPLACE INTO online_time VALUES (?, ?)", (self._online_since, now))
