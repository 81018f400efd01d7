"""What the host remembers about each plugin. It lives here because a plugin can edit its own folder."""

from dataclasses import astuple, dataclass
from typing import Any

from plugbay_host.store.database import Database
from plugbay_host.store.grants import GrantRecords
from plugbay_host.store.timeline import Timeline


@dataclass(slots=True)
class PluginRecord:
    """`current`, `previous` and `rejected` are snapshot digests."""

    id: str
    folder: str = ""
    disabled: bool = False
    generation: int = 0
    current: str | None = None
    previous: str | None = None
    rejected: str | None = None


class PluginRecords:
    """Every record, in memory. Construct it once the database is open."""

    def __init__(self, database: Database) -> None:
        self.timeline = Timeline(database)
        self.grants = GrantRecords(database)
        self._database = database
        rows = database.read_at_start("SELECT * FROM plugins")
        self._records = {row[0]: _record(*row) for row in rows}

    def get(self, plugin_id: str) -> PluginRecord:
        """The saved record, or a fresh one."""
        return self._records.get(plugin_id) or PluginRecord(plugin_id)

    def all(self) -> list[PluginRecord]:
        return list(self._records.values())

    async def purge(self, plugin_id: str) -> None:
        self._records.pop(plugin_id, None)
        self.timeline.purge(plugin_id)
        await self._database.write("DELETE FROM plugins WHERE id = ?", (plugin_id,))

    async def save(self, record: PluginRecord) -> None:
        self._records[record.id] = record
        await self._database.write("REPLACE INTO plugins VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(record))


def _record(plugin_id: str, folder: str, disabled: int, *rest: Any) -> PluginRecord:
    return PluginRecord(plugin_id, folder, bool(disabled), *rest)
