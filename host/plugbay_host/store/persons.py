"""The people who have written to the bot."""

from typing import NamedTuple

from plugbay_host.store.chats import SEEN_RESOLUTION_SECONDS
from plugbay_host.store.database import Database


class Sighting(NamedTuple):
    """Who wrote a message, and under which names."""

    person_id: str
    platform: str
    user_id: str
    nickname: str
    group_id: str | None
    cardname: str | None


class Person(NamedTuple):
    platform: str
    user_id: str
    name: str
    nickname: str
    first_seen: float
    last_seen: float
    # By group id.
    cardnames: dict[str, str]


class Persons:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._written: dict[str, Sighting] = {}
        self._written_since = 0.0

    def see(self, seen: Sighting, now: float) -> None:
        """Create or update a person. Their `name` stays the first nickname seen."""
        if now - self._written_since >= SEEN_RESOLUTION_SECONDS:
            self._written, self._written_since = {}, now
        if self._written.get(seen.person_id) == seen:
            return
        self._written[seen.person_id] = seen
        self._database.defer(
            "INSERT INTO persons VALUES (?, ?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET nickname = excluded.nickname, last_seen = excluded.last_seen",
            (seen.person_id, seen.platform, seen.user_id, seen.nickname, seen.nickname, now, now),
        )
        if seen.group_id and seen.cardname:
            self._database.defer(
                "REPLACE INTO cardnames VALUES (?, ?, ?)", (seen.person_id, seen.group_id, seen.cardname)
            )

    async def names(self, person_id: str, group_id: str | None) -> tuple[str | None, str | None]:
        """A person's nickname and their card name in that group, as far as they are known."""
        rows = await self._database.read(
            "SELECT nickname, cardname FROM persons "
            "LEFT JOIN cardnames ON person_id = id AND group_id = ? WHERE id = ?",
            (group_id, person_id),
            quick=True,
        )
        return rows[0] if rows else (None, None)

    async def get(self, person_id: str) -> Person | None:
        rows = await self._database.read(
            "SELECT platform, user_id, name, nickname, first_seen, last_seen, group_id, cardname "
            "FROM persons LEFT JOIN cardnames ON person_id = id WHERE id = ?",
            (person_id,),
            quick=True,
        )
        cardnames = {group_id: cardname for *_, group_id, cardname in rows if group_id}
        return Person._make((*rows[0][:-2], cardnames)) if rows else None

    async def id_by_name(self, name: str) -> str | None:
        """Of several with that name, the first one met, so that nobody can take a name over."""
        rows = await self._database.read(
            "SELECT id FROM persons WHERE name = ? ORDER BY rowid LIMIT 1", (name,), quick=True
        )
        return rows[0][0] if rows else None
