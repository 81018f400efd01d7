"""The published `@Job`s: each is kept in the scheduler, and run on whichever generation serves."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Final

from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.scheduler import Key, NotStarted, Scheduler
from plugbay_runner.session import JOB_GRACE
from plugbay_sdk.errors import CallFailed, ErrorCode

TIME_LIMIT: Final = 300.0


class Jobs:
    def __init__(self, catalog: Catalog, scheduler: Scheduler) -> None:
        self._catalog = catalog
        self._scheduler = scheduler
        self._scheduled: dict[Key, Component] = {}
        self._seen: dict[str, int] = {}
        self._turns: defaultdict[Key, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def follow_catalog(self) -> None:
        while True:
            self._update()
            await self._catalog.changed()

    async def run(self, plugin_id: str, name: str, due: datetime | None = None) -> Any:
        """Run a job as soon as it is not running. Gives the handler's value, or raises CallFailed."""
        async with self._turns[plugin_id, name]:
            generation, job = await self._find(plugin_id, name)
            # A call that merely timed out would run on, beside the next one. So the runner cancels a
            # job at its limit, and one that outlasts even the grace takes its process with it.
            limit = (job.timeout or TIME_LIMIT) + JOB_GRACE
            try:
                return await generation.invoke(
                    replace(job, timeout=None), {"due": due or datetime.now(UTC)}, limit
                )
            except CallFailed as error:
                if error.code is ErrorCode.E_TIMEOUT:
                    generation.kill(f"could not stop the job {name} at its time limit, and was stopped")
                    await generation.end()
                if "traceback" not in error.details:
                    generation.log("error", f"The job {name} failed: {error.message}")
                raise

    async def _find(self, plugin_id: str, name: str) -> tuple[Generation, Component]:
        plugin = self._catalog.plugins.get(plugin_id)
        if plugin is None:
            raise CallFailed(ErrorCode.E_UNAVAILABLE, f"There is no plugin {plugin_id!r}.")
        generation = await plugin.admit()
        jobs = {c.name: c for c in generation.components.values() if c.type == "JOB" and c.enabled}
        if name not in jobs:
            raise CallFailed(
                ErrorCode.E_UNAVAILABLE,
                f"{plugin_id} has no enabled job {name!r}. It has: {', '.join(sorted(jobs)) or 'none'}.",
            )
        return generation, jobs[name]

    async def _fire(self, plugin_id: str, name: str, due: datetime) -> None:
        try:
            await self.run(plugin_id, name, due)
        except CallFailed as error:  # Any other failure is in the plugin's log.
            if error.code is ErrorCode.E_UNAVAILABLE:
                raise NotStarted from None

    def _update(self) -> None:
        for plugin in self._catalog.plugins.values():
            if (current := plugin.current) and self._seen.get(plugin.id) != current.number:
                self._seen[plugin.id] = current.number
                declared = [name for kind, name in current.components if kind == "JOB"]
                self._scheduler.forget(plugin.id, keep=declared)
        published = {(job.plugin_id, job.name): job for job in self._catalog.of_type("JOB")}
        for key in self._scheduled.keys() - published.keys():
            self._scheduler.pause(*key)
        for key, job in published.items():
            if job.schedule and job is not self._scheduled.get(key):
                self._scheduler.set(*key, job.schedule, partial(self._fire, *key))
        self._scheduled = published
