"""Takes a version of a plugin, from its folder or its history, through the swap."""

import asyncio
import shlex
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.config_file import enabled_in
from plugbay_host.plugins.discovery import Found
from plugbay_host.plugins.manifest import Manifest
from plugbay_host.plugins.snapshot import Snapshot, take_snapshot
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.configuration import ConfigData, Configuration
from plugbay_host.runtime.generation import Generation, Owner, Phase
from plugbay_host.runtime.history import History
from plugbay_host.runtime.provision import Provision
from plugbay_host.runtime.services import Services
from plugbay_host.runtime.slot import Slot
from plugbay_host.runtime.standing import Standing
from plugbay_host.runtime.status import State
from plugbay_sdk.errors import CallFailed


class MustNotRun(Exception):
    """No version of the plugin may run for now. This is no fault of its code."""

    def __init__(self, state: State, reason: str | None = None) -> None:
        self.state = state
        self.reason = reason


class Neighbours(Protocol):
    async def await_dependencies(self, manifest: Manifest) -> None:
        """Return once they all serve, or raise MustNotRun."""

    async def stop_dependants(self, plugin_id: str) -> None: ...

    def start_dependants(self, plugin_id: str) -> None: ...


class Loader:
    """Its methods raise when a version does not load. `Recovery` decides what happens then."""

    def __init__(
        self,
        found: Found,
        services: Services,
        neighbours: Neighbours,
        owner: Owner,
        on_change: Callable[[], None],
    ) -> None:
        self.id = found.id
        self.found = found
        self.history = History(found.id, found.folder, services)
        self.standing = Standing(self.history.record, services.logs, on_change)
        self.slot = Slot(services, self._published)
        self.config = Configuration(found.folder)
        self.provision = Provision(services.environments, self.standing.log)
        # The digest of the source on disk when it was last tried.
        self.tried: str | None = None
        self.probation_ends = 0.0
        self._services = services
        self._neighbours = neighbours
        self._owner = owner
        self._on_change = on_change

    @property
    def is_vacant(self) -> bool:
        return self.slot.current is None or self.slot.current.phase is Phase.ENDED

    def republish(self) -> None:
        self._on_change()

    async def from_disk(self, *, despite_rollback: bool) -> None:
        self.tried = None
        config = await self.read_config()
        snapshot = await self.read_source()
        self.tried = snapshot.digest
        record = self.history.record
        if record.current and snapshot.digest == record.rejected and not despite_rollback:
            generation = await self.go_back_to(record.current, keep_replaced=True)
            generation.warn("It stays rolled back. Reload it to run the source on disk.")
            return
        is_new = snapshot.digest != record.current
        generation = await self.activate(snapshot, config)
        if is_new:
            self.probation_ends = monotonic() + self._services.settings.runtime.probation
        await self.history.published(generation, rejected=None, keep_replaced=True)

    async def with_new_config(self, snapshot: Snapshot) -> None:
        await self.activate(snapshot, await self.read_config())

    async def go_back_to(self, digest: str, *, keep_replaced: bool) -> Generation:
        config = self.slot.current.config_on_disk if self.slot.current else await self.read_config()
        generation = await self.activate(await self.history.snapshot(digest), config)
        self.probation_ends = 0.0
        rejected = None if self.tried == digest else self.tried
        await self.history.published(generation, rejected=rejected, keep_replaced=keep_replaced)
        return generation

    async def activate(self, snapshot: Snapshot, config: ConfigData) -> Generation:
        services = self._services

        async def prepare() -> Generation:
            number = self.history.next_generation()
            candidate = Generation(
                number, snapshot, services.logs, services.capabilities, self._owner, environment
            )
            try:
                accepted = await lifecycle.prepare(candidate, config, services, self)
                await self.config.complete(candidate, accepted)
                if not accepted.enabled:
                    raise MustNotRun(State.DISABLED)
            except BaseException:
                await candidate.end()
                raise
            return candidate

        await services.permissions.admit(snapshot)  # Before anything is installed for it.
        runs_here = services.placement_of(snapshot.manifest) is None
        environment = await self.provision.environment_for(snapshot) if runs_here else None
        try:
            await self._neighbours.await_dependencies(snapshot.manifest)
        except MustNotRun as why:
            if self.slot.current and self.slot.current.snapshot is not snapshot:
                raise PlugbayError(why.reason) from None  # Only the new version needs it.
            raise
        self.config.keep()
        try:
            with services.environments.holding(environment):
                await self.slot.swap(prepare)
        except lifecycle.FAILURES as error:
            if isinstance(error, CallFailed) and "traceback" in error.details:
                self.standing.log("error", str(error.details["traceback"]).rstrip())
            if self.slot.current:
                await self.config.take_back()
            raise
        assert self.slot.current is not None
        self.config.error = None
        self._neighbours.start_dependants(self.id)
        if environment:
            services.background.spawn(services.environments.compile(environment))
        return self.slot.current

    async def stop(self, state: State, reason: str | None) -> None:
        self._services.records.timeline.add(self.id, state, None, reason)
        self.standing.become(state, reason)
        self.config.error = None
        self.standing.log("error" if state is State.FAILED else "info", reason or f"{state.capitalize()}.")
        if self.slot.current and self.slot.current.phase is Phase.LOADED:
            # While it still serves, so that their `on_unload` can use it.
            await self._neighbours.stop_dependants(self.id)
            await self.slot.vacate()
        else:
            await self.slot.vacate()
            await self._neighbours.stop_dependants(self.id)

    async def read_config(self) -> ConfigData:
        if self.history.record.disabled:
            raise MustNotRun(State.DISABLED)
        data = await self.config.read()
        if data and not enabled_in(data):
            raise MustNotRun(State.DISABLED)
        return data

    async def read_source(self) -> Snapshot:
        if self.found.blocked:
            raise MustNotRun(State.FAILED, self.found.error)
        if self.found.error:
            raise PlugbayError(self.found.error)
        snapshot = await asyncio.to_thread(take_snapshot, self.found.folder)
        if snapshot.manifest.id != self.id:
            raise PlugbayError(
                f"its manifest now has the id {snapshot.manifest.id!r}, which makes it another plugin. "
                f"Restore the id, or if you agree, run `plugbay approve {shlex.quote(self.id)}`"
            )
        return snapshot

    def _published(self) -> None:
        if current := self.slot.current:
            timeline, version = self._services.records.timeline, current.manifest.version
            timeline.add(self.id, State.SERVING, current.number, version=version)
            self.standing.become(State.SERVING)
        else:
            self._on_change()
