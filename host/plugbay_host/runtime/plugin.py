"""One plugin over time: which version should run, and what to do when that goes wrong."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, Final, Protocol

from plugbay_host.errors import PlugbayError, ReloadFailed
from plugbay_host.plugins.config_file import ConfigError, enabled_in
from plugbay_host.plugins.discovery import Found
from plugbay_host.plugins.manifest import Manifest
from plugbay_host.plugins.snapshot import Snapshot, take_snapshot
from plugbay_host.runtime import crashes, lifecycle
from plugbay_host.runtime.cause import current_cause
from plugbay_host.runtime.configuration import ConfigData, Configuration
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_host.runtime.history import History
from plugbay_host.runtime.jobs import JobQueue
from plugbay_host.runtime.provision import Provision
from plugbay_host.runtime.services import Services
from plugbay_host.runtime.slot import Slot
from plugbay_host.runtime.status import PluginStatus, State
from plugbay_sdk.errors import CallFailed, ErrorCode

_MAX_OWN_WRITES: Final = 1000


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


class Plugin:
    def __init__(self, found: Found, services: Services, neighbours: Neighbours) -> None:
        self.id = found.id
        self.found = found
        self.state = State.STARTING
        self.jobs = JobQueue(services.background)
        self.history = History(found.id, found.folder, services)
        self._services = services
        self._limits = services.settings.runtime
        self._neighbours = neighbours
        self._slot = Slot(services, self._published)
        self._config = Configuration(found.folder)
        self._provision = Provision(services.environments, self._log)
        self._error: str | None = None
        self._settled = asyncio.Event()
        self._budget = crashes.CrashBudget()
        self._restarts = 0
        self._last_crash: str | None = None
        self._probation_ends = 0.0
        # The digest of the source on disk when it was last tried, and whether only its config failed.
        self._tried: str | None = None
        self._awaits_config = False
        self._own_writes: set[Path] = set()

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
        return self._provision.progress

    @property
    def config_data(self) -> dict[str, Any]:
        return (self.current and self.current.config_on_disk) or {}

    async def admit(self) -> Generation:
        """The generation that takes a call made now. Send the call before awaiting anything else."""
        slot = self._slot
        generation = (await slot.gate.wait() if slot.gate.closed else None) or slot.current
        if generation is None:
            raise CallFailed(
                ErrorCode.E_UNAVAILABLE, f"{self.id} is {self.state}. {self._error or ''}".strip()
            )
        return generation

    async def invoke(self, kind: str, name: str, kwargs: dict[str, Any], timeout: float) -> Any:
        """Run a component. Time spent held by a swap does not count against `timeout`."""
        slot = self._slot
        generation = (None if slot.gate.closed else slot.current) or await self.admit()
        component = generation.components.get((kind, name))
        if component is None or not component.enabled:
            offered = sorted(c.name for c in generation.components.values() if c.type == kind and c.enabled)
            raise CallFailed(
                ErrorCode.E_UNAVAILABLE,
                f"{self.id} has no enabled {kind.lower()} {name!r}. It has: {', '.join(offered) or 'none'}.",
            )
        return await generation.invoke(component, kwargs, timeout)

    def status(self) -> PluginStatus:
        current = self.current if self.state is State.SERVING else None
        manifest = current.manifest if current else self.found.manifest
        return PluginStatus(
            state=self.state,
            generation=current.number if current else None,
            pid=current.pid if current else None,
            error="\n".join(filter(None, (self._error, self._config.error))) or None,
            version=manifest.version if manifest else None,
            folder=str(self.found.folder),
            restarts=self._restarts,
            last_crash=self._last_crash,
            warnings=list(current.warnings) if current else [],
            progress=self.progress,
        )

    async def settled(self) -> None:
        """Wait until the plugin serves, or it is known that it will not."""
        while self.state is State.STARTING:
            await self._settled.wait()

    # What an operator, another plugin or the file watcher may ask

    def start(self) -> None:
        self.jobs.submit(self._start)

    async def reload(self) -> None:
        cause = current_cause.get()
        waiting = list(cause.waiting()) if cause else []
        if any(g.plugin_id == self.id and call and call == g.lifecycle_call for g, call in waiting):
            raise ReloadFailed(f"{self.id} cannot be reloaded from its own on_load or on_unload.")
        parked = [(generation, call_id) for generation, call_id in waiting if call_id is not None]
        for generation, call_id in parked:
            generation.park(call_id)
        try:
            await self.jobs.run(self._reload)
        finally:
            for generation, call_id in parked:
                generation.parked.discard(call_id)

    async def reload_within(self, new_files: AbstractAsyncContextManager[object]) -> None:
        """`new_files` puts the old ones back on failure. As one job, so the watcher finds nothing to do."""

        async def job() -> None:
            tried, error = self._tried, self._error
            try:
                async with new_files:
                    await self._reload()
            except PlugbayError:
                self._tried = tried
                self._error = error if self.current else self._error
                raise

        await self.jobs.run(job)

    async def rollback(self) -> None:
        await self.jobs.run(self._rollback)

    async def enable(self) -> None:
        await self.jobs.run(self._enable)

    async def disable(self) -> None:
        self._provision.give_up()
        await self.jobs.run(self._disable)

    async def suspend(self, state: State, reason: str | None) -> None:
        self._provision.give_up()
        await self.jobs.run(partial(self._stop, state, reason))

    def source_changed(self, paths: set[Path]) -> None:
        # A plugin that generates code would otherwise reload itself for ever.
        if not paths or paths - self._own_writes:
            self.jobs.submit(self._refresh_source)
        self._own_writes -= paths

    def config_changed(self) -> None:
        self.jobs.submit(self._refresh_config)

    async def close(self) -> None:
        """Stop for good. Call `jobs.close()` first."""
        await self.jobs.idle()
        self._become(State.STOPPED)
        await self._slot.vacate()
        await self._slot.finish_retiring()

    # What its generations report

    def lost(self, generation: Generation) -> None:
        if generation is self.current:
            if not self.holding:
                self._slot.gate.close()
            self.jobs.submit(partial(self._recover_from_crash, generation))
            if self.progress:  # Calls must not wait for the next version's install. It starts over.
                self._provision.give_up()
                self.jobs.submit(self._reload)

    def wrote_source(self, path: Path) -> None:
        if len(self._own_writes) < _MAX_OWN_WRITES:
            self._own_writes.add(path)

    # Jobs

    async def _start(self) -> None:
        if self.current is None:
            await self._load_from_disk(despite_rollback=False)

    async def _reload(self) -> None:
        await self._load_from_disk(despite_rollback=True)

    async def _enable(self) -> None:
        await self.history.set_disabled(False)
        data = await self._config.read()
        if data and not enabled_in(data):
            await asyncio.to_thread(self._config.file.set, "plugin.enabled", True)
        await self._start()

    async def _disable(self) -> None:
        await self.history.set_disabled(True)
        await self._stop(State.DISABLED, None)

    async def _rollback(self) -> None:
        previous = self.history.record.previous
        if previous is None or self.state in (State.DISABLED, State.INACTIVE):
            why = f"it is {self.state}" if previous else "no earlier version has run here"
            raise ReloadFailed(f"{self.id} cannot be rolled back: {why}.")
        await self._load(partial(self._go_back_to, previous, keep_replaced=True))

    async def _refresh_source(self) -> None:
        if self.state is State.DISABLED:
            return
        try:
            snapshot = await self._read_source()
        except (MustNotRun, *lifecycle.FAILURES):
            pass  # Loading reports it.
        else:
            if snapshot.digest == self._tried:
                return
        await self._reload()

    async def _refresh_config(self) -> None:
        current = self.current
        if current is None or current.phase is not Phase.LOADED:
            if not self.history.record.disabled and await self._config.differs_from_last_read():
                await self._start()
            return
        if self._awaits_config and await self._config.differs_from_last_read():
            self.jobs.submit(self._reload)
        try:
            enabled = await self._config.update(current, self._services)
        except lifecycle.FAILURES as error:
            self._config.error = (
                f"{_sentence(lifecycle.describe(error))} The last good config stays in force."
            )
            current.log("error", self._config.error)
        else:
            if not enabled:
                await self._stop(State.DISABLED, None)

    async def _recover_from_crash(self, crashed: Generation) -> None:
        if crashed is not self.current:
            return  # A swap that was under way has replaced it.
        self._become(State.STARTING, self._error)
        await crashed.end()
        self._last_crash = death = crashed.death().message
        crashed.log("error", death)
        previous = self.history.record.previous
        if previous and monotonic() < self._probation_ends:
            self._probation_ends = 0.0
            try:
                await self._go_back_to(previous, keep_replaced=False)
            except (MustNotRun, *lifecycle.FAILURES):
                pass
            else:
                self._restarts += 1
                self._report(
                    f"{death}\nIt was new, so the version before it serves again. Fix it, then reload."
                )
                return
        await self._restart(crashed, death)

    # Steps

    async def _load_from_disk(self, *, despite_rollback: bool) -> None:
        async def from_disk() -> None:
            self._tried = None
            config = await self._read_config()
            snapshot = await self._read_source()
            self._tried = snapshot.digest
            record = self.history.record
            if record.current and snapshot.digest == record.rejected and not despite_rollback:
                generation = await self._go_back_to(record.current, keep_replaced=True)
                generation.warn("It stays rolled back. Reload it to run the source on disk.")
                return
            is_new = snapshot.digest != record.current
            generation = await self._activate(snapshot, config)
            if is_new:
                self._probation_ends = monotonic() + self._limits.probation
            await self.history.published(generation, rejected=None, keep_replaced=True)

        await self._load(from_disk)

    async def _load(self, attempt: Callable[[], Awaitable[object]]) -> None:
        """Try to publish a version. If that fails, see that the last good one serves, and say so."""
        if self.current is None:
            self._slot.gate.close()
            self._become(State.STARTING)
        self._awaits_config = False
        try:
            await attempt()
        except MustNotRun as why:
            await self._stop(why.state, why.reason)
            fix = f"Run `plugbay enable {self.id}`." if why.state is State.DISABLED else why.reason
            raise ReloadFailed(f"{self.id} is {why.state}. {fix}") from None
        except lifecycle.FAILURES as error:
            self._awaits_config = _is_about_config(error)
            await self._fall_back(f"{self.id} failed to load: {_sentence(lifecycle.describe(error))}")
            raise ReloadFailed(self._error) from error
        finally:
            self._services.background.spawn(self._services.environments.collect())

    async def _fall_back(self, failure: str) -> None:
        last_good = self.history.record.current
        if self.current and self.current.phase is not Phase.LOADED:
            await self._restart(self.current, failure)
        elif self.current is None and last_good and last_good != self._tried:
            with suppress(MustNotRun, *lifecycle.FAILURES):
                await self._activate(await self.history.snapshot(last_good), await self._read_config())
        if self.current:
            self._report(f"{failure}\nGeneration {self.current.number}, the last good version, is serving.")
        else:
            await self._stop(State.FAILED, failure)

    async def _go_back_to(self, digest: str, *, keep_replaced: bool) -> Generation:
        config = self.current.config_on_disk if self.current else await self._read_config()
        generation = await self._activate(await self.history.snapshot(digest), config)
        self._probation_ends = 0.0
        rejected = None if self._tried == digest else self._tried
        await self.history.published(generation, rejected=rejected, keep_replaced=keep_replaced)
        return generation

    async def _restart(self, ended: Generation, reason: str) -> None:
        """Start a generation's snapshot again, with the config it had, for as long as the budget lasts."""
        error, config_error = self._error, self._config.error
        # One that the host ended itself, to free what it held, has not crashed.
        delay = 0.0 if ended.dismissed else self._budget.spend()
        while delay is not None:
            await asyncio.sleep(delay)
            try:
                await self._activate(ended.snapshot, ended.config_on_disk)
            except MustNotRun as why:
                return await self._stop(why.state, why.reason)
            except lifecycle.FAILURES as failure:
                reason = f"It could not be restarted: {_sentence(lifecycle.describe(failure))}"
                delay = self._budget.spend()
            else:
                self._restarts += not ended.dismissed
                self._error, self._config.error = error, config_error
                return None
        return await self._stop(
            State.FAILED,
            f"{reason}\nAfter {crashes.MAX_CRASHES} restarts in {crashes.WINDOW:g} s it is left stopped. "
            "Fix it, then reload.",
        )

    async def _activate(self, snapshot: Snapshot, config: ConfigData) -> Generation:
        services = self._services

        async def prepare() -> Generation:
            number = self.history.next_generation()
            candidate = Generation(number, snapshot, services.logs, services.capabilities, self, environment)
            try:
                accepted = await lifecycle.prepare(candidate, config, services)
                await self._config.complete(candidate, accepted)
                if not accepted.enabled:
                    raise MustNotRun(State.DISABLED)
            except BaseException:
                await candidate.end()
                raise
            return candidate

        environment = await self._provision.environment_for(snapshot)
        try:
            await self._neighbours.await_dependencies(snapshot.manifest)
        except MustNotRun as why:
            if self.current and self.current.snapshot is not snapshot:
                raise PlugbayError(why.reason) from None  # Only the new version needs it.
            raise
        self._config.keep()
        try:
            with services.environments.holding(environment):
                await self._slot.swap(prepare)
        except lifecycle.FAILURES as error:
            if isinstance(error, CallFailed) and "traceback" in error.details:
                self._log("error", str(error.details["traceback"]).rstrip())
            if self.current:
                await self._config.take_back()
            raise
        assert self.current is not None
        self._config.error = None
        self._neighbours.start_dependants(self.id)
        if environment:
            services.background.spawn(services.environments.compile(environment))
        return self.current

    async def _stop(self, state: State, reason: str | None) -> None:
        self._become(state, reason)
        self._config.error = None
        self._log("error" if state is State.FAILED else "info", reason or f"{state.capitalize()}.")
        if self.current and self.current.phase is Phase.LOADED:
            # While it still serves, so that their `on_unload` can use it.
            await self._neighbours.stop_dependants(self.id)
            await self._slot.vacate()
        else:
            await self._slot.vacate()
            await self._neighbours.stop_dependants(self.id)

    async def _read_config(self) -> ConfigData:
        if self.history.record.disabled:
            raise MustNotRun(State.DISABLED)
        data = await self._config.read()
        if data and not enabled_in(data):
            raise MustNotRun(State.DISABLED)
        return data

    async def _read_source(self) -> Snapshot:
        if self.found.blocked:
            raise MustNotRun(State.FAILED, self.found.error)
        if self.found.error:
            raise PlugbayError(self.found.error)
        snapshot = await asyncio.to_thread(take_snapshot, self.found.folder)
        if snapshot.manifest.id != self.id:
            raise PlugbayError(
                f"its manifest now has the id {snapshot.manifest.id!r}, which makes it another plugin. "
                "Restore the id, or load it under the new one"
            )
        return snapshot

    def _published(self) -> None:
        if self.current:
            self._become(State.SERVING)
        else:
            self._services.publisher.publish(self)

    def _become(self, state: State, error: str | None = None) -> None:
        self.state, self._error = state, error
        if state is State.STARTING:
            self._settled.clear()
        else:
            self._settled.set()
        self._services.publisher.publish(self)

    def _report(self, error: str) -> None:
        self._error = error
        self._log("error", error)

    def _log(self, level: str, text: str) -> None:
        # Every log line already starts with the id.
        text = text.replace(f"{self.id} failed to load", "Failed to load", 1)
        self._services.logs.write(self.id, self.history.record.generation, level, "host", text)


def _is_about_config(error: Exception) -> bool:
    return isinstance(error, ConfigError) or getattr(error, "code", None) is ErrorCode.E_BAD_CONFIG


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!", "。")) or "\n" in text else f"{text}."
