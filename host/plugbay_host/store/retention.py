"""Deleting old messages, and the media that no newer message has, in steps too small to be felt."""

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
        old = f"SELECT id FROM messages WHERE timestamp < ? LIMIT {ROWS_PER_STEP}"
        while await self._database.read(old, (cutoff,)):
            await self._database.write(f"DELETE FROM messages WHERE id IN ({old})", (cutoff,))
            await anyio.sleep(PAUSE_SECONDS)
        for prefix in await anyio.to_thread.run_sync(self._media.prefixes):
            await self._sweep_media(prefix, cutoff, now - MEDIA_GRACE_SECONDS)

    async def _sweep_media(self, prefix: str, cutoff: float, settled: float) -> None:
        within, ends = "digest BETWEEN ? AND ?", (prefix, f"{prefix}g")
        last_used = dict(await self._database.read(f"SELECT * FROM media WHERE {within}", ends))

        def is_old(digest: str, written: float) -> bool:
            return written < settled and bool(last_used.get(digest, written) < cutoff)

        await anyio.to_thread.run_sync(self._media.remove, prefix, is_old)
        await self._database.write(f"DELETE FROM media WHERE {within} AND last_used < ?", (*ends, cutoff))
