"""What one home has in the engine: an image for each snapshot, and its containers.

A file is written for each image before it is built. A home without any never calls the engine.
"""

import asyncio
import hashlib
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.logs import get_logger
from plugbay_host.plugins.kinds.container import find_engine
from plugbay_host.plugins.snapshot import Snapshot
from plugbay_host.runtime.containers.engine import Engine
from plugbay_host.settings.containers import ContainerSettings
from plugbay_host.store.plugins import PluginRecords

log = get_logger()


class Depot:
    def __init__(self, home: Home, settings: ContainerSettings, records: PluginRecords) -> None:
        self.settings = settings
        mark = hashlib.sha256(os.fsencode(home.root)).hexdigest()[:12]
        self.prefix, self.label = f"plugbay-{mark}", f"plugbay.home={mark}"
        self._notes = home.state / "images"
        self._records = records
        self._engine: Engine | None = None
        self._held: Counter[str] = Counter()
        # Each plugin's last try. It may have failed only for its config, and a build is slow.
        self._latest: dict[str, str] = {}
        self._builds = 0
        self._tidying = asyncio.Lock()

    async def engine(self) -> Engine:
        """It is not handed out until a killed host's containers are gone, as they may still write."""
        async with self._tidying:
            if self._engine is None:
                engine = Engine(find_engine(self.settings))
                await engine.learn_traits()
                if count := await engine.remove_labelled(self.label):
                    log.warning("Removed the containers that a killed host had left", count=count)
                self._engine = engine
            return self._engine

    @contextmanager
    def holding(self, snapshot: Snapshot) -> Iterator[str]:
        """The name of the snapshot's image, which is not collected meanwhile."""
        readable = "-".join(re.findall(r"[a-z0-9]+", snapshot.manifest.id.lower())) or "plugin"
        note = f"{readable}:{snapshot.digest}"
        self._notes.mkdir(exist_ok=True)
        (self._notes / note).touch()
        self._held[snapshot.digest] += 1
        self._latest[snapshot.manifest.id] = snapshot.digest
        try:
            yield self._image(note)
        finally:
            self._held[snapshot.digest] -= 1

    @asynccontextmanager
    async def building(self) -> AsyncIterator[None]:
        """Nothing is collected during a build, which may be reusing an old image's layers."""
        async with self._tidying:
            self._builds += 1
        try:
            yield
        finally:
            self._builds -= 1

    async def forget(self, plugin_id: str) -> None:
        self._latest.pop(plugin_id, None)
        await self.tidy()

    async def tidy(self) -> None:
        """Remove a killed host's containers, and the images that no version can be started from any more."""
        if not (notes := list(self._notes.glob("*"))):
            return
        try:
            engine = await self.engine()
            async with self._tidying:
                for note in notes:
                    if note.exists() and not self._builds and not self._is_needed(note.name):
                        note.unlink()
                        await self._remove_image(engine, note.name)
        except (PlugbayError, OSError) as error:
            log.warning(f"Old containers and images could not be removed: {error}")

    async def _remove_image(self, engine: Engine, note: str) -> None:
        try:
            if await engine.has_image(self._image(note)):
                await engine.ask("rmi", self._image(note))
        except BaseException:
            (self._notes / note).touch()  # For the next try.
            raise

    def _is_needed(self, note: str) -> bool:
        digest = note.partition(":")[2]
        is_kept = any(digest in (record.current, record.previous) for record in self._records.all())
        return is_kept or self._held[digest] > 0 or digest in self._latest.values()

    def _image(self, note: str) -> str:
        # With a registry in its name, the engine never looks for it in another.
        return f"localhost/{self.prefix}/{note}"
