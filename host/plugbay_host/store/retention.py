"""Deleting old messages, their media and old records of usage, in steps too small to be felt."""

import time
from typing import NoReturn

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger
from plugbay_host.store.database import Database
from plugbay_host.store.media import Media

log = get_logger()

SWEEP_SECONDS = 3600
ROWS_PER_STEP = 100
PAUSE_SECONDS = 0.005
# A file that was written this recently may belong to a message that is not in history yet.
MEDIA_GRACE_SECONDS = 600
# Daily limits go on from the recorded usage after a restart, and the longest day has 25 hours.
LEAST_USAGE_SECONDS = 25 * 3600


class Retention:
    def __init__(self, database: Database, media: Media, keep_days: float) -> None:
        self._database = database
        self._media = media
        self._keep_seconds = keep_days * 86400

    async def run(self) -> NoReturn:
        while True:
            try:
                await self.sweep(time.time())
            except (PlugbayError, OSError) as error:
                log.warning("Old history was not deleted; trying again in an hour", error=str(error))
            await anyio.sleep(SWEEP_SECONDS)

    async def sweep(self, now: float) -> None:
        cutoff = now - self._keep_seconds
        await self._delete("model_usage", min(cutoff, now - LEAST_USAGE_SECONDS))
        await self._delete("tool_calls", cutoff)
        await self._delete("online_time", cutoff, key="started", moment="ended")
        await self._delete("messages", cutoff)
        for prefix in await anyio.to_thread.run_sync(self._media.prefixes):
            await self._sweep_media(prefix, cutoff, now - MEDIA_GRACE_SECONDS)

    async def _delete(self, table: str, cutoff: float, key: str = "id", moment: str = "timestamp") -> None:
        old = f"SELECT {key} FROM {table} WHERE {moment} < ? LIMIT {ROWS_PER_STEP}"
        while await self._database.read(old, (cutoff,)):
            await self._database.write(f"DELETE FROM {table} WHERE {key} IN ({old})", (cutoff,))
            await anyio.sleep(PAUSE_SECONDS)

    async def _sweep_media(self, prefix: str, cutoff: float, settled: float) -> None:
        within, ends = "digest BETWEEN ? AND ?", (prefix, f"{prefix}g")
        last_used = dict(await self._database.read(f"SELECT * FROM media WHERE {within}", ends))

        def is_old(digest: str, written: float) -> bool:
            return written < settled and bool(last_used.get(digest, written) < cutoff)

        await anyio.to_thread.run_sync(self._media.remove, prefix, is_old)
        await self._database.write(f"DELETE FROM media WHERE {within} AND last_used < ?", (*ends, cutoff))
