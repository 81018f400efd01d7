"""Which items of a source each chat has been given, so that none is given twice."""

import json
from time import time
from typing import Final

from plugbay_host.store.choices import Key
from plugbay_host.store.database import Database

KEPT_SECONDS: Final = 7 * 86400
_RESOLUTION: Final = 3600
_OF_ITEMS: Final = "plugin = ? AND name = ? AND item IN (SELECT value FROM json_each(?))"


class Deliveries:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def among(self, source: Key, offered: list[str]) -> set[tuple[str, str]]:
        """Each `(item, chat)` on record. An item is remembered for a week after it was last offered."""
        now, about = time(), (*source, json.dumps(offered))
        self._database.defer(
            f"UPDATE source_deliveries SET last_offered = ? WHERE {_OF_ITEMS} AND last_offered < ?",
            (now, *about, now - _RESOLUTION),
        )
        self._database.defer(
            "DELETE FROM source_deliveries WHERE plugin = ? AND name = ? AND last_offered < ?",
            (*source, now - KEPT_SECONDS),
        )
        return set(
            await self._database.read(f"SELECT item, chat FROM source_deliveries WHERE {_OF_ITEMS}", about)
        )

    async def add(self, source: Key, item: str, chat_id: str) -> None:
        row = (*source, item, chat_id, time())
        await self._database.write("REPLACE INTO source_deliveries VALUES (?, ?, ?, ?, ?)", row)

    async def purge(self, plugin_id: str) -> None:
        await self._database.write("DELETE FROM source_deliveries WHERE plugin = ?", (plugin_id,))
