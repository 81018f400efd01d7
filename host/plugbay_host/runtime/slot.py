"""The place where one generation of a plugin serves, and the swap that puts another there.

What always holds:

- Every call runs on exactly one generation. A swap, failed or not, fails no call and repeats none.
- A call that a swap waits for is never held behind that swap.
- Two generations are loaded at once only if the old one holds nothing, or the manifest allows it.
- A candidate that fails is killed without its `on_unload`, which could overwrite good state.
"""

import asyncio
from collections.abc import Awaitable, Callable

import anyio

from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.gate import Gate
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_host.runtime.handover import HandedState
from plugbay_host.runtime.services import Services
from plugbay_sdk.errors import CallFailed, ErrorCode


class Slot:
    """Its owner runs one operation on it at a time."""

    def __init__(self, services: Services, on_publish: Callable[[], None]) -> None:
        self.current: Generation | None = None
        self.gate = Gate()
        self._on_publish = on_publish
        self._limits = services.settings.runtime
        self._background = services.background
        self._state = HandedState(self._limits.unload_timeout)
        self._retiring: dict[asyncio.Task[None], Generation] = {}

    async def swap(self, prepare: Callable[[], Awaitable[Generation]]) -> None:
        """Publish a candidate, or raise why not.

        After a failure the old generation serves again, unless it has ended: then its calls stay held
        for the caller to start another.
        """
        candidate = await prepare()
        try:
            if self.current and await self._may_overlap(self.current, candidate):
                if await self._overlap(self.current, candidate):
                    return
                await candidate.end()
                candidate = await prepare()
            await self._hand_over(self.current, candidate)
        except Exception:
            await candidate.end()
            await self._roll_back()
            raise
        except BaseException:
            await candidate.end()
            raise

    async def vacate(self) -> None:
        """Let running calls finish, for a while, and stop. Held calls then find no generation."""
        if old := self.current:
            self.gate.close(old)
            with anyio.move_on_after(self._limits.unload_timeout):
                await old.until(lambda: not old.running_calls())
            await self._unload(old)
            await old.end(gracefully=True)
        self.current = None
        self._on_publish()
        self.gate.open()

    async def finish_retiring(self) -> None:
        with anyio.move_on_after(self._limits.unload_timeout):
            for generation in list(self._retiring.values()):
                await _finished(generation, generation.running_calls())
        for task, generation in list(self._retiring.items()):
            if generation.phase is Phase.UNLOADING:
                await asyncio.wait([task])
            await self._dismiss(generation)

    async def _may_overlap(self, old: Generation, candidate: Generation) -> bool:
        if old.phase is not Phase.LOADED or candidate.manifest.swap == "handover":
            return False
        return candidate.manifest.swap == "overlap" or not await lifecycle.holdings(old)

    async def _overlap(self, old: Generation, candidate: Generation) -> bool:
        """Load the candidate beside the old generation. False if that has come to hold something."""
        if candidate.manifest.swap == "overlap":  # Otherwise, having state to give rules an overlap out.
            await self._state.take_from(old, unloading=False)
        read_state = await self._load(candidate, "swap_timeout")
        if read_state and candidate.manifest.swap != "overlap":
            # A call that is still running could yet change what the candidate has read.
            await self._drain(old)
        # No call may slip in between the old generation's answer and the switch.
        self.gate.close(old)
        if not await self._may_overlap(old, candidate):
            self._resume(old)
            return False
        self._publish(candidate, "by overlap")
        return True

    async def _hand_over(self, old: Generation | None, candidate: Generation) -> None:
        setting = "swap_timeout" if old and old.snapshot is not candidate.snapshot else "load_timeout"
        if old:
            await self._drain(old)
            await self._state.take_from(old, unloading=True)
            await self._unload(old)
        self.gate.close(candidate)
        await self._load(candidate, setting)
        self._publish(candidate, "by handover" if old else "")

    async def _load(self, generation: Generation, setting: str) -> bool:
        await self._state.give_to(generation)
        return await lifecycle.load(generation, getattr(self._limits, setting), setting)

    async def _drain(self, old: Generation) -> None:
        """Return with new calls held and none running."""
        patience = self._limits.drain_patience
        while True:
            self.gate.close(old)
            with anyio.move_on_after(patience):
                await old.until(lambda: not old.running_calls())
                return
            if not await lifecycle.responds(old, self._limits.unload_timeout):
                old.kill("was stuck, and was stopped to make way for its successor")
                return
            # One slow call must not freeze the plugin. Doubling lets a steady stream of them drain too.
            self._resume(old)
            await _finished(old, old.running_calls())
            patience *= 2

    async def _unload(self, old: Generation) -> None:
        self.gate.close(old)
        # Cut short, `on_unload` could leave its state half saved.
        with anyio.CancelScope(shield=True):
            await lifecycle.unload(old, self._limits.unload_timeout)

    async def _roll_back(self) -> None:
        old = self.current
        if old is None:
            return
        if old.phase is Phase.STANDBY and not old.dismissed:
            self.gate.close(old)
            try:
                await self._load(old, "swap_timeout")
            except lifecycle.FAILURES as error:
                old.log("warning", f"on_load failed when run again: {lifecycle.describe(error)}")
                await self._give_up(old, error)
        self._resume(old)

    async def _give_up(self, old: Generation, error: Exception) -> None:
        """A call that asked for this very reload keeps the process until it has its answer."""
        answered = isinstance(error, CallFailed) and error.code is ErrorCode.E_PLUGIN_ERROR
        if old.parked and answered and old.phase is Phase.LOADING:
            old.dismissed = True
            old.enter(Phase.LOADED)
            await self._unload(old)
        else:
            await old.end()

    def _resume(self, old: Generation) -> None:
        if old.phase is Phase.LOADED:
            self._state.drop()
            self.gate.open()

    def _publish(self, candidate: Generation, how: str) -> None:
        if candidate.phase is not Phase.LOADED:
            raise candidate.death()
        old, self.current = self.current, candidate
        self._state.drop()
        self._on_publish()
        self.gate.open()
        candidate.log("info", f"Serving, in place of generation {old.number} {how}." if old else "Serving.")
        if old:
            task = self._background.spawn(self._retire(old))
            self._retiring[task] = old
            task.add_done_callback(self._retiring.pop)

    async def _retire(self, old: Generation) -> None:
        await old.until(lambda: not old.running_calls(parked_too=True))
        if old.phase is Phase.LOADED:
            await lifecycle.finish(old, self._limits.call_timeout)
        await self._dismiss(old)

    async def _dismiss(self, old: Generation) -> None:
        if old.phase is Phase.LOADED:
            await lifecycle.unload(old, self._limits.unload_timeout)
        await old.end(gracefully=True)


async def _finished(generation: Generation, calls: set[int]) -> None:
    await generation.until(lambda: calls.isdisjoint(generation.running_calls()))
