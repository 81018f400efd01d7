"""Sums over the records of usage and messages. Each piece of SQL text is a constant of this module."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Final, Literal, NamedTuple

from plugbay_host.store.database import Database

Bucket = Literal["day", "hour"]

_FORMATS: Final = {"day": "%Y-%m-%d 00:00:00", "hour": "%Y-%m-%d %H:00:00"}
# Every time zone's hours begin on one of these.
_QUARTER_HOUR: Final = 900

GROUPS: Final = {
    "model": "model_assign_name",
    "module": "substr(request_type, 1, instr(request_type || '.', '.') - 1)",
    "provider": "model_api_provider_name",
    "type": "request_type",
}
METRICS: Final = {
    "token": "sum(total_tokens)",
    "request": "count(*)",
    "cost": "sum(cost)",
    "latency": "avg(time_cost)",
}
TOKEN_SUMS: Final = {
    "total_tokens": METRICS["token"],
    "prompt_tokens": "sum(prompt_tokens)",
    "completion_tokens": "sum(completion_tokens)",
    "request_count": METRICS["request"],
}


class Point(NamedTuple):
    """The value of one key in one bucket, and how many records it comes from."""

    timestamp: str
    key: str
    value: float
    records: int


class Total(NamedTuple):
    name: str
    requests: int
    tokens: int
    cost: float
    mean_seconds: float


class Statistics:
    def __init__(self, database: Database) -> None:
        self._database = database
        # These queries may scan a year of records. One at a time leaves the other readers free.
        self._one_at_a_time = asyncio.Lock()

    async def totals(self, since: float, group: str) -> list[Total]:
        """Model usage by one of `GROUPS`, the most requests first."""
        rows = await self._read(
            f"SELECT {GROUPS[group]}, count(*), sum(total_tokens), sum(cost), avg(time_cost) "
            "FROM model_usage WHERE timestamp >= ? GROUP BY 1 ORDER BY 2 DESC, 1",
            (since,),
        )
        return [Total(*row) for row in rows]

    async def usage(
        self, since: float, bucket: Bucket, top: int, group: str, metric: str, module: str = ""
    ) -> list[Point]:
        # The mean of a model that was asked once should not push out the busy ones.
        rank = "count(*)" if metric == "latency" else METRICS[metric]
        only = f"AND ? IN ('', request_type, {GROUPS['module']})"
        query = _trend(bucket, "model_usage", GROUPS[group], METRICS[metric], rank, only)
        return await self._points(query, top, since, module)

    async def tokens(self, since: float, bucket: Bucket) -> list[Point]:
        """The keys are those of `TOKEN_SUMS`."""
        rows = await self._read(
            f"SELECT {_start_of(bucket)}, count(*), {', '.join(TOKEN_SUMS.values())} "
            "FROM model_usage WHERE timestamp >= ? GROUP BY 1",
            (since,),
        )
        return [
            Point(timestamp, key, value, records if key == "total_tokens" else 0)
            for timestamp, records, *sums in rows
            for key, value in zip(TOKEN_SUMS, sums, strict=True)
        ]

    async def messages(self, since: float, bucket: Bucket, top: int) -> list[Point]:
        return await self._points(_trend(bucket, "messages", "chat_id"), top, since)

    async def tool_calls(self, since: float, bucket: Bucket, top: int) -> list[Point]:
        return await self._points(_trend(bucket, "tool_calls", "tool_name"), top, since)

    async def online_hours(self, since: float, bucket: Bucket) -> list[Point]:
        spans = await self._read(
            "SELECT max(started, ?), ended FROM online_time WHERE ended > ?", (since, since)
        )
        return await asyncio.to_thread(_split, spans, _FORMATS[bucket])

    async def _points(self, query: str, top: int, *filters: object) -> list[Point]:
        async with self._one_at_a_time:
            return await self._database.read_as(Point._make, query, (*filters, top, *filters))

    async def _read(self, query: str, parameters: Sequence[Any]) -> list[Any]:
        async with self._one_at_a_time:
            return await self._database.read(query, parameters)


def _start_of(bucket: Bucket) -> str:
    # Without the cast, SQLite would round the last millisecond of an hour up into the next.
    return f"strftime('{_FORMATS[bucket]}', CAST(timestamp AS INTEGER), 'unixepoch', 'localtime')"


def _trend(
    bucket: Bucket, table: str, key: str, value: str = "count(*)", rank: str = "count(*)", only: str = ""
) -> str:
    """Takes the filters, the number of keys, and the filters again. The largest key's points come first."""
    rows = f"{table} WHERE timestamp >= ? {only}"
    return (
        f"WITH top AS (SELECT {key} AS name, {rank} AS size FROM {rows} "
        "GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ?), "
        f"points AS (SELECT {_start_of(bucket)} AS bucket, {key} AS name, {value} AS value, "
        f"count(*) AS records FROM {rows} AND +{key} IN (SELECT name FROM top) GROUP BY 1, 2) "
        "SELECT points.* FROM points JOIN top USING (name) ORDER BY size DESC, name"
    )


def _split(spans: list[tuple[float, float]], bucket_format: str) -> list[Point]:
    seconds: dict[str, float] = defaultdict(float)
    begun: dict[str, int] = defaultdict(int)
    for start, end in spans:
        begun[datetime.fromtimestamp(start).strftime(bucket_format)] += start < end
        while start < end:
            stop = min(end, (start // _QUARTER_HOUR + 1) * _QUARTER_HOUR)
            seconds[datetime.fromtimestamp(start).strftime(bucket_format)] += stop - start
            start = stop
    return [Point(when, "online_hours", spent / 3600, begun[when]) for when, spent in seconds.items()]
