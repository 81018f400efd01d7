"""One plugin as the rest of the host sees it: calls go in, and requests are queued."""

import asyncio
from collections.abc import Awaitable
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any, Final

from plugbay_host.errors import PlugbayError, ReloadFailed, failing
from plugbay_host.plugins.config_file import enabled_in
from plugbay_host.plugins.discovery import Found
from plugbay_host.plugins.manifest import Manifest
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.allowance import Allowance
from plugbay_host.runtime.cause import current_cause
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_host.runtime.loading import Loader, MustNotRun, Neighbours
from plugbay_host.runtime.meter import Meter
from plugbay_host.runtime.operation_queue import OperationQueue
from plugbay_host.runtime.recovery import Recovery
from plugbay_host.runtime.replicas import Replicas
from plugbay_host.runtime.services import Services
from plugbay_host.runtime.status import PluginStatus, State
from plugbay_host.runtime.suspensions import Suspensions
from plugbay_sdk.errors import CallFailed, ErrorCode

_MAX_OWN_WRITES: Final = 1000


class Plugin:
    def __init__(self, found: Found, services: Services, neighbours: Neighbours) -> None:
        self.id = found.id
        self.meter = Meter()
        limits = services.settings.limits_for(found.id)
        self.allowance = Allowance(limits)
        self.suspensions = Suspensions(limits)
        self.runners: set[Generation] = set()
        # What its being down does to everything else, if that is worth a warning.
        self.alarm: str | None = None
        # Why it is not where the settings put it.
        self.placement_warning: str | None = None
        services.logs.limit(found.id, int(limits.log_mb * 2**20))
        self.queue = OperationQueue(services.background)
        self._replicas = Replicas(found.id, services, self)
        self._loader = Loader(found, services, neighbours, self, self._changed)
        self._recovery = Recovery(self._loader, services)
        self.history = self._loader.history
        self._services = services
        self._standing = self._loader.standing
        self._slot = self._loader.slot
        self._config = self._loader.config
        self._own_writes: set[Path] = set()

    @property
    def state(self) -> State:
        return self._standing.state

    @property
    def found(self) -> Found:
        """Its folder as last scanned."""
        return self._loader.found

    @found.setter
    def found(self, found: Found) -> None:
        self._loader.found = found

    @property
    def manifest(self) -> Manifest | None:
        """That of the version that runs, or else the one on disk."""
        return self.current.manifest if self.current else self.found.manifest

    # Calls

    @property
    def current(self) -> Generation | None:
        return self._slot.current

    @property
    def holding(self) -> bool:
        """Whether a call made now would wait for a swap or a start."""
        return self._slot.gate.closed

    @property
    def progress(self) -> str | None:
        return self._loader.provision.progress

    @property
    def config_data(self) -> dict[str, Any]:
        return (self.current and self.current.config_on_disk) or {}

    async def admit(self) -> Generation:
        """The generation that takes a call made now. Send the call before awaiting anything else."""
        slot = self._slot
        generation = (await slot.gate.wait() if slot.gate.closed else None) or slot.current
        if generation is None:
            raise CallFailed(
                ErrorCode.E_UNAVAILABLE, f"{self.id} is {self.state}. {self._standing.error or ''}".strip()
            )
        return generation

    def invoke(
        self, kind: str, name: str, kwargs: dict[str, Any], timeout: float, admitted: Generation | None = None
    ) -> Awaitable[Any]:
        """As `Generation.invoke`, unless a swap holds the call, which does not count against `timeout`."""
        slot = self._slot
        generation = admitted or (self._survivor(kind, name) if slot.gate.closed else slot.current)
        if generation is None:
            return self._invoke_once_admitted(kind, name, kwargs, timeout)
        component = generation.components.get((kind, name))
        if component is None or not component.enabled:
            offered = sorted(c.name for c in generation.components.values() if c.type == kind and c.enabled)
            text = (
                f"{self.id} has no enabled {kind.lower()} {name!r}. It has: {', '.join(offered) or 'none'}."
            )
            return failing(CallFailed(ErrorCode.E_UNAVAILABLE, text))
        return generation.invoke(component, kwargs, timeout)

    async def _invoke_once_admitted(
        self, kind: str, name: str, kwargs: dict[str, Any], timeout: float
    ) -> Any:
        return await self.invoke(kind, name, kwargs, timeout, await self.admit())

    def _survivor(self, kind: str, name: str) -> Generation | None:
        """A replica that can take a call while the generation that it follows is being restarted."""
        ended = self.current
        if ended and ended.phase is Phase.ENDED and (component := ended.components.get((kind, name))):
            replica = ended.least_busy(component)
            return replica if component.enabled and replica is not ended else None
        return None

    def status(self) -> PluginStatus:
        current = self.current if self.state is State.SERVING else None
        manifest = current.manifest if current else self.found.manifest
        warnings = [*current.warnings, *self.suspensions.warnings()] if current else []
        runners = [current, *current.replicas] if current else []
        return PluginStatus(
            state=self.state,
            generation=current.number if current else None,
            pid=current.pid if current else None,
            error="\n".join(filter(None, (self._standing.error, self._config.error))) or None,
            version=manifest.version if manifest else None,
            folder=str(self.found.folder),
            restarts=self._recovery.restarts,
            last_crash=self._recovery.last_crash,
            warnings=[*filter(None, (self.alarm, self.placement_warning)), *warnings],
            workers=[each.remote.worker for each in runners if each.remote],
            progress=self.progress,
            memory_bytes=self.meter.memory if current else None,
            cpu_percent=self.meter.cpu_percent if current else None,
            cpu_seconds=round(self.meter.cpu_seconds, 2),
            calls=self.meter.calls,
            errors=self.meter.errors,
            latency_p50_ms=self.meter.latency_ms(0.5),
            latency_p99_ms=self.meter.latency_ms(0.99),
        )

    def log(self, level: str, text: str) -> None:
        """Write to its log, whether or not it is running."""
        (self.current or self._standing).log(level, text)

    async def settled(self) -> None:
        """Wait until the plugin serves, or it is known that it will not."""
        await self._standing.settled()

    # What an operator, another plugin or the file watcher may ask

    def start(self) -> None:
        self.queue.submit(self._start)

    async def reload(self) -> None:
        cause = current_cause.get()
        waiting = list(cause.waiting()) if cause else []
        if any(g.plugin_id == self.id and call and call == g.lifecycle_call for g, call in waiting):
            raise ReloadFailed(f"{self.id} cannot be reloaded from its own on_load or on_unload.")
        parked = [(generation, call_id) for generation, call_id in waiting if call_id is not None]
        for generation, call_id in parked:
            generation.park(call_id)
        try:
            await self.queue.run(self._reload)
        finally:
            for generation, call_id in parked:
                generation.parked.discard(call_id)

    async def reload_within(self, new_files: AbstractAsyncContextManager[object]) -> None:
        """`new_files` puts the old ones back on failure. In one turn, so the watcher has nothing to do."""

        async def operation() -> None:
            tried, error = self._loader.tried, self._standing.error
            try:
                async with new_files:
                    await self._reload()
            except PlugbayError:
                self._loader.tried = tried
                self._standing.error = error if self.current else self._standing.error
                raise

        await self.queue.run(operation)

    async def rollback(self) -> None:
        await self.queue.run(self._rollback)

    async def enable(self) -> None:
        await self.queue.run(self._enable)

    async def disable(self) -> None:
        self.history.record.disabled = True  # At once, so that a run of restarts gives way.
        self._loader.provision.give_up()
        await self.queue.run(self._disable)
        await self._replicas.stopped()

    async def suspend(self, state: State, reason: str | None) -> None:
        self._loader.provision.give_up()
        await self.queue.run(partial(self._loader.stop, state, reason))
        await self._replicas.stopped()

    def relocate(self, generation: Generation) -> None:
        """Start another runner in place of this one, wherever is best now."""
        if generation.leader:
            self._replicas.replace(generation)
        else:
            self.queue.submit(partial(self._recovery.relocate, generation))

    def source_changed(self, paths: set[Path]) -> None:
        # A plugin that generates code would otherwise reload itself for ever.
        if not paths or paths - self._own_writes:
            self.queue.submit(self._refresh_source)
        self._own_writes -= paths

    def config_changed(self) -> None:
        self.queue.submit(self._refresh_config)

    async def close(self) -> None:
        """Stop for good. Call `queue.close()` first."""
        await self.queue.idle()
        self._standing.become(State.STOPPED)
        await self._slot.vacate()
        await self._slot.finish_retiring()
        await self._replicas.stopped()

    def _changed(self) -> None:
        self._services.publisher.publish(self)
        self._replicas.follow(self.current)

    # What its generations report

    def lost(self, generation: Generation) -> None:
        self._replicas.replace(generation)
        if generation is self.current:
            if not self.holding:
                self._slot.gate.close()
            self.queue.submit(partial(self._recovery.after_crash, generation))
            if self.progress:  # Calls must not wait for the next version's install. It starts over.
                self._loader.provision.give_up()
                self.queue.submit(self._reload)

    def wrote_source(self, path: Path) -> None:
        if len(self._own_writes) < _MAX_OWN_WRITES:
            self._own_writes.add(path)

    # Queued operations

    async def _start(self) -> None:
        if self.current is None:
            await self._recovery.attempt(partial(self._loader.from_disk, despite_rollback=False))

    async def _reload(self) -> None:
        await self._recovery.attempt(partial(self._loader.from_disk, despite_rollback=True))
        self.suspensions.records.clear()

    async def _enable(self) -> None:
        await self.history.set_disabled(False)
        data = await self._config.read()
        if data and not enabled_in(data):
            await asyncio.to_thread(self._config.file.set, "plugin.enabled", True)
        await self._start()

    async def _disable(self) -> None:
        self.suspensions.records.clear()
        await self.history.set_disabled(True)
        await self._loader.stop(State.DISABLED, None)

    async def _rollback(self) -> None:
        previous = self.history.record.previous
        if previous is None or self.state in (State.DISABLED, State.INACTIVE):
            why = f"it is {self.state}" if previous else "no earlier version has run here"
            raise ReloadFailed(f"{self.id} cannot be rolled back: {why}.")
        await self._recovery.attempt(partial(self._loader.go_back_to, previous, keep_replaced=True))
        self.suspensions.records.clear()

    async def _refresh_source(self) -> None:
        if self.state is State.DISABLED:
            return
        try:
            snapshot = await self._loader.read_source()
        except (MustNotRun, *lifecycle.FAILURES):
            pass  # Loading reports it.
        else:
            if snapshot.digest == self._loader.tried:
                return
        await self._reload()

    async def _refresh_config(self) -> None:
        current = self.current
        if current is None or current.phase is not Phase.LOADED:
            if not self.history.record.disabled and await self._config.differs_from_last_read():
                await self._start()
            return
        if current.config_is_fixed:
            if await self._config.differs_from_last_read():
                if self._recovery.awaits_config:
                    self.queue.submit(self._reload)
                else:
                    await self._recovery.attempt(partial(self._loader.with_new_config, current.snapshot))
            return
        seen = self._config.last_read
        try:
            enabled = await self._config.update(current, self._services)
        except lifecycle.FAILURES as error:
            self._config.error = f"{lifecycle.describe(error)} The last good config stays in force."
            current.log("error", self._config.error)
        else:
            if enabled:
                self._replicas.follow(current)
            else:
                await self._loader.stop(State.DISABLED, None)
        # Judged by the very read that `update` made, or an edit between two reads would be missed.
        if self._recovery.awaits_config and self._config.last_read != seen:
            self.queue.submit(self._reload)
