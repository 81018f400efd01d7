"""What happens when a version fails to load, or a running one crashes."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from plugbay_host.errors import ReloadFailed
from plugbay_host.logs import get_logger
from plugbay_host.plugins.config_file import ConfigError
from plugbay_host.runtime import crashes, lifecycle
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_host.runtime.loading import Loader, MustNotRun
from plugbay_host.runtime.services import Services
from plugbay_host.runtime.status import State
from plugbay_sdk.errors import ErrorCode


class Recovery:
    def __init__(self, loader: Loader, services: Services) -> None:
        self.restarts = 0
        self.last_crash: str | None = None
        # Whether the source on disk failed only for its config, and so deserves another try after an edit.
        self.awaits_config = False
        self._loader = loader
        self._slot = loader.slot
        self._standing = loader.standing
        self._record = loader.history.record
        self._services = services
        self._budget = crashes.CrashBudget()

    async def attempt(self, load: Callable[[], Awaitable[object]]) -> None:
        """Try to publish a version. If that fails, see that the last good one serves, and say so."""
        plugin_id, last_number = self._record.id, self._record.generation
        if self._slot.current is None:
            self._slot.gate.close()
            self._standing.become(State.STARTING)
        self.awaits_config = False
        try:
            await load()
        except MustNotRun as why:
            await self._loader.stop(why.state, why.reason)
            fix = f"Run `plugbay enable {plugin_id}`." if why.state is State.DISABLED else why.reason
            raise ReloadFailed(f"{plugin_id} is {why.state}. {fix}") from None
        except Exception as error:
            if not isinstance(error, lifecycle.FAILURES):  # Our own fault, which must not leave it starting.
                get_logger(__name__).exception("A load failed inside the host", plugin=plugin_id)
            self.awaits_config = _is_about_config(error)
            number = self._record.generation if self._record.generation > last_number else None
            self._services.records.timeline.add(plugin_id, "load_failed", number, lifecycle.describe(error))
            await self._fall_back(f"{plugin_id} failed to load: {lifecycle.describe(error)}")
            raise ReloadFailed(self._standing.error) from error
        finally:
            self._services.background.spawn(self._services.environments.collect())
            self._services.background.spawn(self._services.depot.tidy())

    async def after_crash(self, crashed: Generation) -> None:
        await crashed.end()
        if crashed.dismissed:
            return
        self.last_crash = death = crashed.death().message
        crashed.log("error", death)
        self._services.records.timeline.add(self._record.id, "crashed", crashed.number, death)
        if crashed is not self._slot.current:
            return  # A swap that was under way has replaced it.
        self._standing.become(State.STARTING, self._standing.error)
        if self._record.previous and monotonic() < self._loader.probation_ends and not crashed.was_cut_off:
            self._loader.probation_ends = 0.0
            with suppress(MustNotRun, *lifecycle.FAILURES):
                await self._loader.go_back_to(self._record.previous, keep_replaced=False)
                self.restarts += 1
                self._standing.report(
                    f"{death}\nIt was new, so the version before it serves again. Fix it, then reload."
                )
                return
        await self._restart(crashed, death)

    async def relocate(self, generation: Generation) -> None:
        """Its worker is stopping. Swap it onto another, or else unload it in good order."""
        if generation is self._slot.current and generation.phase is Phase.LOADED:
            errors = self._standing.error, self._loader.config.error
            try:
                await self._loader.activate(generation.snapshot, generation.config_on_disk)
            except MustNotRun as why:
                await self._loader.stop(why.state, why.reason)
            except lifecycle.FAILURES as error:
                await self._loader.stop(State.FAILED, f"Its worker has stopped. {lifecycle.describe(error)}")
            else:
                self._standing.error, self._loader.config.error = errors

    async def _fall_back(self, failure: str) -> None:
        loader, old, last_good = self._loader, self._slot.current, self._record.current
        if old and old.phase is not Phase.LOADED:
            await self._restart(old, failure)
        elif old is None and last_good and last_good != loader.tried:
            with suppress(MustNotRun, *lifecycle.FAILURES):
                await loader.activate(await loader.history.snapshot(last_good), await loader.read_config())
        if serving := self._slot.current:
            self._standing.report(
                f"{failure}\nGeneration {serving.number}, the last good version, is serving."
            )
        elif self._standing.state is State.STARTING:
            await loader.stop(State.FAILED, failure)

    async def _restart(self, ended: Generation, reason: str) -> None:
        """Start a generation's snapshot again, with the config it had, for as long as the budget lasts."""
        loader = self._loader
        errors = self._standing.error, loader.config.error
        # One that the host ended itself, to free what it held, has not crashed. Nor has one whose worker has.
        delay = 0.0 if ended.dismissed or ended.was_cut_off else self._budget.spend()
        while delay is not None:
            await asyncio.sleep(delay)
            try:
                if self._record.disabled:
                    raise MustNotRun(State.DISABLED)
                await loader.activate(ended.snapshot, ended.config_on_disk)
            except MustNotRun as why:
                return await loader.stop(why.state, why.reason)
            except lifecycle.FAILURES as failure:
                reason = f"It could not be restarted: {lifecycle.describe(failure)}"
                # It may be down for long, and its hooks must not hold up every message meanwhile.
                self._standing.become(State.STARTING, reason)
                await self._slot.vacate()
                delay = self._budget.spend()
            else:
                self.restarts += not ended.dismissed
                self._standing.error, loader.config.error = errors
                return None
        return await loader.stop(
            State.FAILED,
            f"{reason}\nAfter {crashes.MAX_CRASHES} restarts in {crashes.WINDOW:g} s it is left stopped. "
            "Fix it, then reload.",
        )


def _is_about_config(error: Exception) -> bool:
    return isinstance(error, ConfigError) or getattr(error, "code", None) is ErrorCode.E_BAD_CONFIG
