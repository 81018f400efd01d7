"""The versions of a plugin that the host can go back to. They outlast a restart."""

import asyncio
from pathlib import Path

from plugbay_host.plugins.snapshot import Snapshot, SnapshotStore
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.services import Services


class History:
    def __init__(self, plugin_id: str, folder: Path, services: Services) -> None:
        self.record = services.records.get(plugin_id)
        self._folder = folder
        self._records = services.records
        self._snapshots = SnapshotStore(services.home.snapshots / plugin_id)

    def next_generation(self) -> int:
        self.record.generation += 1
        return self.record.generation

    async def snapshot(self, digest: str) -> Snapshot:
        return await asyncio.to_thread(self._snapshots.load, digest, self._folder)

    async def published(self, generation: Generation, *, rejected: str | None, keep_replaced: bool) -> None:
        """`rejected` is the source on disk, if this generation serves in preference to it."""
        record, snapshot = self.record, generation.snapshot
        if record.current != snapshot.digest:
            record.previous = record.current if keep_replaced else None
        record.current, record.rejected, record.folder = snapshot.digest, rejected, self._folder.name
        try:
            await asyncio.to_thread(self._snapshots.save, snapshot)
            await self._records.save(record)
            await asyncio.to_thread(self._snapshots.prune, {snapshot.digest, record.previous or ""})
        except lifecycle.FAILURES as error:
            generation.warn(f"This version could not be kept for a later rollback: {error}")

    async def set_disabled(self, disabled: bool) -> None:
        self.record.disabled = disabled
        await self._records.save(self.record)

    async def forget(self) -> None:
        """The folder is gone. Its old code must not come back under whatever takes the id next."""
        self.record.current = self.record.previous = self.record.rejected = None
        self.record.folder = ""
        await self._records.save(self.record)
        await asyncio.to_thread(self._snapshots.prune, set())
