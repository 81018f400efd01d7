"""Passages, found by their words and by their embeddings.

The file is apart from the host's database, so `plugbay knowledge` writes to it with or without a daemon.
"""

import heapq
import math
import sqlite3
import time
from array import array
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

from plugbay_host.home import Home
from plugbay_host.services.terms import index_terms, query_terms
from plugbay_host.settings.services import KnowledgeSettings
from plugbay_host.store.side_file import SideFile, transaction

MAX_QUERY_TERMS = 64
CANDIDATES = 100
PASSAGES_PER_COMMIT = 500

_SCHEMA = """
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    chat_id TEXT NOT NULL,  -- '' for every chat
    person_id TEXT NOT NULL,
    written REAL NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (source, chat_id, person_id, text)
);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(terms, tokenize = 'porter unicode61 remove_diacritics 2');
CREATE TRIGGER IF NOT EXISTS forget_words AFTER DELETE ON passages
    BEGIN DELETE FROM words WHERE rowid = old.id; END;
-- `signs` has a bit for each dimension. Comparing those finds the few vectors worth reading.
CREATE TABLE IF NOT EXISTS signs (
    id INTEGER PRIMARY KEY REFERENCES passages ON DELETE CASCADE, model TEXT NOT NULL, signs BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS vectors (
    id INTEGER PRIMARY KEY REFERENCES passages ON DELETE CASCADE, vector BLOB NOT NULL
);
"""
_IN_SCOPE = (
    "chat_id IN ('', :chat_id) AND (:person_id = '' OR person_id IN ('', :person_id)) "
    "AND written BETWEEN :start AND :end"
)


@dataclass(frozen=True, slots=True)
class Scope:
    """What a search may see: the shared passages, and one chat's memories."""

    chat_id: str = ""
    person_id: str = ""
    start: float = 0.0
    end: float = math.inf


class Passage(NamedTuple):
    id: int
    source: str
    text: str


class Index:
    def __init__(self, home: Home, settings: KnowledgeSettings) -> None:
        self.path = home.state / "knowledge.db"
        self._min_similarity = settings.min_similarity
        self._writer, self._reader = (
            SideFile(
                self.path,
                _SCHEMA,
                max_mib=settings.max_mib,
                when_full="Use `plugbay knowledge remove`, or raise knowledge.max_mib.",
            )
            for _ in range(2)
        )

    async def close(self) -> None:
        await self._reader.close()
        await self._writer.close()

    async def add(
        self, source: str, texts: Sequence[str], chat_id: str = "", person_id: str = ""
    ) -> list[int]:
        """The passages' ids. One that is already there keeps its id and its embedding."""

        def insert(db: sqlite3.Connection, text: str) -> int:
            return _insert(db, (source, chat_id, person_id, text))

        return await self._for_each(texts, insert)

    async def remove(self, source: str, keep: Sequence[int] = ()) -> int:
        def delete(db: sqlite3.Connection, row: int) -> int:
            return db.execute("DELETE FROM passages WHERE id = ?", (row,)).rowcount

        sql = "SELECT id FROM passages WHERE source = ?"
        present = await self._writer.run(lambda db: {row for (row,) in db.execute(sql, (source,))})
        return sum(await self._for_each(sorted(present.difference(keep)), delete))

    async def _for_each[T](
        self, values: Sequence[T], change: Callable[[sqlite3.Connection, T], int]
    ) -> list[int]:
        """In short transactions. One for a whole book would pass the time limit, and lock others out."""

        def commit(batch: Sequence[T], db: sqlite3.Connection) -> list[int]:
            with transaction(db):
                return [change(db, value) for value in batch]

        results: list[int] = []
        for start in range(0, len(values), PASSAGES_PER_COMMIT):
            results += await self._writer.run(partial(commit, values[start : start + PASSAGES_PER_COMMIT]))
        return results

    async def sources(self) -> list[tuple[str, int]]:
        sql = "SELECT source, count(*) FROM passages GROUP BY source"
        return await self._reader.run(lambda db: db.execute(sql).fetchall())

    async def by_words(self, query: str, scope: Scope) -> list[Passage]:
        """Best first. A term holds only letters and digits, so in quotes it is never search syntax."""
        match = " OR ".join(f'"{term}"' for term in query_terms(query)[:MAX_QUERY_TERMS])
        sql = (
            "SELECT id, source, text FROM words CROSS JOIN passages ON id = words.rowid "
            f"WHERE words MATCH :match AND {_IN_SCOPE} ORDER BY bm25(words), id DESC LIMIT {CANDIDATES}"
        )
        values = asdict(scope) | {"match": match or '""'}
        return await self._reader.run(lambda db: [Passage(*row) for row in db.execute(sql, values)])

    async def by_meaning(self, model: str, vector: Sequence[float], scope: Scope) -> list[Passage]:
        """Best first, among the passages that `model` has embedded."""

        def search(db: sqlite3.Connection) -> list[Passage]:
            wanted, signs = _unit(vector), int.from_bytes(_signs(vector))
            rows = db.execute(
                f"SELECT id, signs FROM signs JOIN passages USING (id) WHERE model = :model AND {_IN_SCOPE}",
                asdict(scope) | {"model": model},
            )
            near = heapq.nsmallest(
                CANDIDATES, (((signs ^ int.from_bytes(bits)).bit_count(), row) for row, bits in rows)
            )
            candidates = db.execute(
                "SELECT vector, id, source, text FROM vectors JOIN passages USING (id) "
                "WHERE id IN (SELECT value FROM json_each(?))",
                (str([row for _, row in near]),),
            )
            scored = [(math.sumprod(wanted, array("f", own)), Passage(*row)) for own, *row in candidates]
            return [
                passage for score, passage in sorted(scored, reverse=True) if score >= self._min_similarity
            ]

        return await self._reader.run(search)

    async def not_embedded(self, model: str, after: int, limit: int) -> list[Passage]:
        sql = (
            "SELECT id, source, text FROM passages LEFT JOIN signs USING (id) "
            "WHERE id > ? AND model IS NOT ? ORDER BY id LIMIT ?"
        )
        return await self._writer.run(
            lambda db: [Passage(*row) for row in db.execute(sql, (after, model, limit))]
        )

    async def last_id(self) -> int:
        sql = "SELECT coalesce(max(id), 0) FROM passages"
        return await self._reader.run(lambda db: int(db.execute(sql).fetchone()[0]))

    async def set_vectors(self, model: str, vectors: dict[int, list[float]]) -> None:
        def store(db: sqlite3.Connection) -> None:
            with transaction(db):
                for row, vector in vectors.items():
                    # The passage may have been removed while the model was at work.
                    there = "FROM passages WHERE id = ?"
                    db.execute(f"REPLACE INTO signs SELECT id, ?, ? {there}", (model, _signs(vector), row))
                    db.execute(f"REPLACE INTO vectors SELECT id, ? {there}", (_unit(vector).tobytes(), row))

        await self._writer.run(store)


def _insert(db: sqlite3.Connection, key: tuple[str, str, str, str]) -> int:
    known = db.execute("SELECT id FROM passages WHERE (source, chat_id, person_id, text) = (?, ?, ?, ?)", key)
    if found := known.fetchone():
        return int(found[0])
    row = db.execute(
        "INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", (*key[:3], time.time(), key[3])
    ).lastrowid
    db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (row, " ".join(index_terms(key[3]))))
    return row or 0


def _unit(vector: Sequence[float]) -> array[float]:
    length = math.hypot(*vector) or 1.0
    return array("f", (value / length for value in vector))


def _signs(vector: Sequence[float]) -> bytes:
    return int("0" + "".join("01"[value > 0] for value in vector), 2).to_bytes(len(vector) // 8 + 1)
