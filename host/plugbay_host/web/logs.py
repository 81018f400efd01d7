"""A plugin's log, past and live."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import anyio
from fastapi import APIRouter, Query

from plugbay_host.logs import LogEntry, PluginLogs
from plugbay_host.logs.output import timestamp
from plugbay_host.web.dependencies import KnownPlugin, RunningHost
from plugbay_host.web.responses import Json, JsonLines, lines_of

router = APIRouter(prefix="/plugins/{plugin}/logs", tags=["logs"])

Count = Annotated[int, Query(ge=0, le=10_000, description="How many past entries")]


@router.get("", response_model=list[LogEntry])
async def read_log(host: RunningHost, plugin: KnownPlugin, count: Count = 100) -> Json:
    return Json(await anyio.to_thread.run_sync(host.logs.tail, plugin, count))


@router.get("/stream", **lines_of(LogEntry))
async def follow_log(host: RunningHost, plugin: KnownPlugin, count: Count = 0) -> JsonLines:
    """Past entries, then each new one, as lines of JSON."""
    return JsonLines(_past_and_future(host.logs, plugin, count))


@asynccontextmanager
async def _past_and_future(
    logs: PluginLogs, plugin: str, count: int
) -> AsyncIterator[AsyncIterator[LogEntry]]:
    async with logs.follow(plugin) as future:
        subscribed = timestamp()
        past = await anyio.to_thread.run_sync(logs.tail, plugin, count)

        async def entries() -> AsyncIterator[LogEntry]:
            for entry in past:
                yield entry
            # What was written while the file was being read may be in both.
            maybe_twice = [entry for entry in past if entry["time"] >= subscribed]
            async for entry in future:
                if entry in maybe_twice:
                    maybe_twice.remove(entry)
                else:
                    yield entry

        yield entries()
