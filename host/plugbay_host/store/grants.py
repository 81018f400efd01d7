"""What each plugin has been granted. It lives here because a plugin can edit its own folder."""

import json
import sqlite3
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from plugbay_host.store.database import Database


@dataclass(frozen=True, slots=True)
class Grants:
    # The folder that has this id. It is empty until the plugin is first seen, and once the folder is gone.
    folder: str = ""
    # What its manifests have declared, and the operator has accepted.
    capabilities: list[str] = field(default_factory=list)
    llm_client_types: list[str] = field(default_factory=list)
    adapter: bool = False
    # The names of its prompts, personas, skills and context sources. Their wording is free.
    instructions: list[str] = field(default_factory=list)
    privileges: list[str] = field(default_factory=list)
    # What the operator has added with `plugbay allow`.
    read: list[str] = field(default_factory=list)
    write: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    network: bool = True


class GrantRecords:
    """Every plugin's grants, in memory. Construct it once the database is open."""

    def __init__(self, database: Database) -> None:
        self._database = database
        rows = database.read_at_start("SELECT * FROM grants")
        self._grants = {plugin_id: Grants(**json.loads(text)) for plugin_id, text in rows}

    def get(self, plugin_id: str) -> Grants:
        return self._grants.get(plugin_id) or Grants()

    def folders(self) -> dict[str, str]:
        """The id of each folder that has one."""
        return {grants.folder: plugin_id for plugin_id, grants in self._grants.items() if grants.folder}

    async def save(self, plugin_id: str, grants: Grants) -> None:
        await self._database.write(
            "REPLACE INTO grants VALUES (?, ?)", (plugin_id, json.dumps(asdict(grants)))
        )
        self._grants[plugin_id] = grants


def grants_by_folder(database: Path) -> dict[str, Grants]:
    """From the database of another host, which may be running."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as reader,
    ):
        everyone = [Grants(**json.loads(text)) for (text,) in reader.execute("SELECT grants FROM grants")]
        return {grants.folder: grants for grants in everyone if grants.folder}
    return {}
