"""Filters and ordering as SQL. A plugin's names only pick expressions of ours; its values are bound."""

import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from plugbay_host.errors import PlugbayError
from plugbay_host.store.history import MAX_RESULTS
from plugbay_sdk.capabilities.base import Json

MAX_COLUMNS = 200
MAX_ANSWER_BYTES = 32 << 20


class UnknownColumn(PlugbayError):
    """Plugins expect an empty result for this, not a failure."""


def _unchanged(value: Any) -> Any:
    return value


class Column(NamedTuple):
    sql: str
    # From SQLite's value to the plugin's, and back. Neither sees None.
    load: Callable[[Any], Any] = _unchanged
    dump: Callable[[Any], Any] = _unchanged


@dataclass(frozen=True)
class View:
    """`source` is what follows FROM. `on_search` hears of the column that a query starts from."""

    connection: sqlite3.Connection
    source: str
    columns: Mapping[str, Column]
    on_search: Callable[[Column], None] = _unchanged

    def get(self, filters: Json | None, order_by: str | list[str] | None, limit: int | None) -> list[Json]:
        order = [order_by] if isinstance(order_by, str) else order_by or []
        sorting = {name.removeprefix("-"): name.startswith("-") for name in order if name}
        terms = [self._column(name).sql + " DESC" * descending for name, descending in sorting.items()]
        if sorting and not filters:
            self.on_search(self.columns[next(iter(sorting))])
        where, values = self.where(filters)
        cursor = self.connection.execute(
            f"SELECT {', '.join(column.sql for column in self.columns.values())} FROM {self.source} {where} "
            f"{'ORDER BY ' * bool(terms)}{', '.join(terms)} LIMIT ?",
            [*values, min(limit or MAX_RESULTS + 1, MAX_RESULTS + 1)],
        )
        rows: list[Json] = []
        size = 0
        try:
            for row in cursor:
                size += sum(len(value) if isinstance(value, str | bytes) else 16 for value in row)
                if len(rows) == MAX_RESULTS or size > MAX_ANSWER_BYTES:
                    raise PlugbayError(
                        f"More than {MAX_RESULTS} rows or {MAX_ANSWER_BYTES >> 20} MiB match. "
                        "Pass `filters` or a `limit`."
                    )
                rows.append(
                    {
                        name: None if value is None else column.load(value)
                        for (name, column), value in zip(self.columns.items(), row, strict=True)
                    }
                )
        finally:
            cursor.close()
        return rows

    def count(self, filters: Json | None) -> int:
        where, values = self.where(filters)
        [(total,)] = self.connection.execute(f"SELECT count(*) FROM {self.source} {where}", values)
        return int(total)

    def where(self, filters: Json | None) -> tuple[str, list[Any]]:
        if not filters:
            return "", []
        pairs = [(self._column(name), value) for name, value in filters.items()]
        self.on_search(pairs[0][0])
        return (
            "WHERE " + " AND ".join(f"{column.sql} IS ?" for column, _ in pairs),
            [None if value is None else _bindable(column.dump(value)) for column, value in pairs],
        )

    def _column(self, name: str) -> Column:
        if name not in self.columns:
            raise UnknownColumn(f"There is no column {name[:100]!r}, only {', '.join(self.columns)}.")
        return self.columns[name]


def _bindable(value: Any) -> Any:
    if not isinstance(value, int | float | str | bytes):
        raise PlugbayError(f"A filter is column = value; this column holds no {type(value).__name__}.")
    # SQLite's integers are signed. It compares this with a real number instead.
    return float(value) if isinstance(value, int) and value >= 1 << 63 else value
