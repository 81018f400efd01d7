"""What became of each plugin's generations, across restarts."""

import time
from dataclasses import dataclass
from typing import Final

from plugbay_host.store.database import Database

KEPT_PER_PLUGIN: Final = 100
_MAX_REASON: Final = 4000


@dataclass(frozen=True, slots=True)
class Milestone:
    time: float
    # `serving`, `load_failed`, `crashed`, or the state in which the plugin was stopped.
    kind: str
    # None if no runner was involved.
    generation: int | None
    version: str | None
    reason: str | None


class Timeline:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self,
        plugin_id: str,
        kind: str,
        generation: int | None,
        reason: str | None = None,
        *,
        version: str | None = None,
    ) -> None:
        reason = reason and reason[:_MAX_REASON].encode(errors="replace").decode()
        self._database.defer(
            "INSERT INTO timeline VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (plugin_id, time.time(), kind, generation, version, reason),
        )
        self._database.defer(
            "DELETE FROM timeline WHERE id IN "
            "(SELECT id FROM timeline WHERE plugin = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
            (plugin_id, KEPT_PER_PLUGIN),
        )

    def purge(self, plugin_id: str) -> None:
        self._database.defer("DELETE FROM timeline WHERE plugin = ?", (plugin_id,))

    async def of(self, plugin_id: str) -> list[Milestone]:
        """Newest first."""
        return await self._database.read_as(
            lambda row: Milestone(*row),
            "SELECT time, kind, generation, version, reason FROM timeline WHERE plugin = ? ORDER BY id DESC",
            (plugin_id,),
            quick=True,
        )
