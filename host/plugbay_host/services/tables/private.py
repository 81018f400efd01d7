"""A plugin's own table. Tables and columns appear as they are written to, and are numbered in SQL."""

import math
import sqlite3
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import msgpack

from plugbay_host.errors import PlugbayError
from plugbay_host.services.tables.view import MAX_COLUMNS, Column, UnknownColumn, View
from plugbay_host.store.side_file import transaction
from plugbay_sdk.capabilities.base import Json

MAX_TABLES = 200
MAX_NAME_LENGTH = 128
MAX_ROW_BYTES = 16 << 20

SCHEMA = """
CREATE TABLE IF NOT EXISTS tables (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE IF NOT EXISTS columns (number INTEGER PRIMARY KEY, owner INTEGER NOT NULL, name TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS columns_by_owner ON columns (owner);
"""


class PrivateTable:
    """Lives for one call, on the thread that holds the connection."""

    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self._connection = connection
        self._name = _checked_name(name, "table")
        found = connection.execute("SELECT number FROM tables WHERE name = ?", (name,)).fetchone()
        self._number: int | None = found[0] if found else None
        named = connection.execute("SELECT name, number FROM columns WHERE owner = ?", (self._number,))
        self._columns = {"id": Column("id", dump=_dump)} | {name: _column(number) for name, number in named}

    def view(self) -> View:
        if self._number is None:
            raise NeverWritten
        return View(self._connection, f"t{self._number}", self._columns, self._index)

    def create(self, data: Json) -> Json:
        with transaction(self._connection):
            cells = {"id": None} | self._cells(data)
            marks = ", ".join("?" * len(cells))
            sql = f"INSERT INTO t{self._number} ({', '.join(cells)}) VALUES ({marks})"
            row = self._change(sql, list(cells.values())).lastrowid
        return self._row(row)

    def save(self, data: Json, key_field: str, key_value: Any) -> Json:
        if key_value is not None and self._number is not None and key_field in self._columns:
            where, values = self.view().where({key_field: key_value})
            sql = f"SELECT id FROM t{self._number} {where} ORDER BY id LIMIT 1"
            if found := self._connection.execute(sql, values).fetchone():
                self.update({"id": found[0]}, data)
                return self._row(data.get("id") or found[0])
        return self.create(data)

    def update(self, filters: Json | None, data: Json) -> int:
        where, values = self.view().where(filters)
        with transaction(self._connection):
            cells = self._cells(data)
            changes = ", ".join(f"{column} = ?" for column in cells) or "id = id"
            sql = f"UPDATE t{self._number} SET {changes} {where}"
            return self._change(sql, [*cells.values(), *values]).rowcount

    def delete(self, filters: Json | None) -> int:
        where, values = self.view().where(filters)
        return self._change(f"DELETE FROM t{self._number} {where}", values).rowcount

    def _row(self, row: int | None) -> Json:
        return self.view().get({"id": row}, None, 1)[0]

    def _change(self, sql: str, values: list[Any]) -> sqlite3.Cursor:
        try:
            return self._connection.execute(sql, values)
        except sqlite3.IntegrityError:
            raise PlugbayError("Another row has that `id`. Leave `id` out to get a new one.") from None

    def _cells(self, data: Json) -> dict[str, Any]:
        """SQL column to stored value. Adds the table and the columns that are missing."""
        if data.get("id") is not None and type(data["id"]) is not int:
            raise PlugbayError("`id` is the row's integer key. Keep your own key in another column.")
        stored = {name: _dump(value) for name, value in data.items() if (name, value) != ("id", None)}
        if sum(len(value) for value in stored.values() if isinstance(value, str | bytes)) > MAX_ROW_BYTES:
            raise PlugbayError(f"A row is at most {MAX_ROW_BYTES >> 20} MiB. Keep large data in a file.")
        execute = self._connection.execute
        if self._number is None:
            self._number = execute("INSERT INTO tables (name) VALUES (?)", (self._name,)).lastrowid or 0
            if self._number > MAX_TABLES:
                raise PlugbayError(f"A plugin has at most {MAX_TABLES} tables. Tell rows apart by a column.")
            execute(f"CREATE TABLE t{self._number} (id INTEGER PRIMARY KEY AUTOINCREMENT)")
        new = [_checked_name(name, "column") for name in stored if name not in self._columns]
        if len(self._columns) + len(new) > MAX_COLUMNS:
            raise PlugbayError(f"A table has at most {MAX_COLUMNS} columns. Keep a dict in one column.")
        for name in new:
            number = execute("INSERT INTO columns VALUES (NULL, ?, ?)", (self._number, name)).lastrowid
            execute(f"ALTER TABLE t{self._number} ADD COLUMN c{number}")
            self._columns[name] = _column(number)
        return {self._columns[name].sql: value for name, value in stored.items()}

    def _index(self, column: Column) -> None:
        """Plugins cannot declare indexes, so a column gets one when it is first searched."""
        if column.sql != "id":
            with suppress(sqlite3.OperationalError):  # A full file must still be read and emptied.
                self._connection.execute(
                    f"CREATE INDEX IF NOT EXISTS by_{column.sql} ON t{self._number} ({column.sql})"
                )


class NeverWritten(UnknownColumn):
    """The table has no columns yet, which is no mistake of the plugin's."""


def _checked_name(name: str, kind: str) -> str:
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise PlugbayError(f"A {kind}'s name has 1 to {MAX_NAME_LENGTH} characters, not {len(name)}.")
    return name


def _column(number: int | None) -> Column:
    return Column(f"c{number}", _load, _dump)


def _dump(value: Any) -> Any:
    """Numbers and text stay themselves, so that they sort. The rest becomes MessagePack."""
    if isinstance(value, date):
        return _iso(value)
    if value is None or type(value) is str or (type(value) is int and value < 1 << 63):
        return value
    if type(value) is float and not math.isnan(value):  # SQLite would store NULL.
        return value
    return msgpack.packb(value, default=_iso)


def _load(value: Any) -> Any:
    return msgpack.unpackb(value, strict_map_key=False) if type(value) is bytes else value


def _iso(moment: date) -> str:
    if isinstance(moment, datetime) and moment.tzinfo:
        moment = moment.astimezone().replace(tzinfo=None)
    return moment.isoformat()
