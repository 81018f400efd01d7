"""The plugin between `on_load` and `on_unload`: starting it, what it holds, and stopping it."""

import asyncio
from pathlib import Path
from typing import Any

from plugbay_runner.failures import plugin_failure
from plugbay_runner.holdings import Holdings
from plugbay_runner.host_calls import HostCalls
from plugbay_runner.instance import Instance, Refused
from plugbay_runner.revival import Revival
from plugbay_runner.services import Services
from plugbay_runner.wire import Peer

_CANCEL_GRACE = 1.0


class Life:
    """Made once the plugin is imported. Its coroutines are methods of the protocol."""

    def __init__(
        self,
        instance: Instance,
        services: Services,
        holdings: Holdings,
        calls: HostCalls,
        peer: Peer,
        folder: Path,
    ) -> None:
        self._instance = instance
        self._services = services
        self._holdings = holdings
        self._calls = calls
        self._peer = peer
        self._folder = folder
        self._inherited: Any = None
        self._checked = False
        self._loaded = False
        self._tasks_from_import = self._background_tasks()
        self._revival = Revival(instance.plugin, str(folder), self._background_tasks)

    async def take_over(self, state: Any) -> None:
        """Kept for the next `start`, when capabilities work."""
        self._inherited = state

    async def start(self) -> bool:
        self._calls.allowed.set()
        state, self._inherited = self._inherited, None
        with self._holdings.noting_reads():
            if state is not None:
                await self._instance.lifecycle("on_takeover", state)
            await self._instance.lifecycle("on_load")
            self._loaded = True
            # A rollback has nothing better to turn to, so it does not ask again.
            if not self._checked:
                await self._check()
        await self._revival.after_load()
        self._services.resume()
        return self._holdings.read

    async def hand_over(self, unloading: bool) -> Any:
        if self._instance.does_nothing("on_handover"):
            return None
        if unloading:  # They could yet change the state.
            await self._services.suspend()
        return await self._instance.lifecycle("on_handover")

    async def holdings(self) -> list[str]:
        held = {
            "an on_unload that does something": not self._instance.does_nothing("on_unload"),
            "state to hand over": not self._instance.does_nothing("on_handover"),
            "a background task": self._background_tasks(),
            "files it has written": self._holdings.may_have_written(),
        }
        return [what for what, found in held.items() if found] + self._holdings.resources()

    async def stop(self, spared_calls: list[int]) -> dict[str, Any]:
        """End services, run `on_unload`, and end leftover tasks, but for calls that wait for this swap.

        `leftovers` names what only ending the process can free, or what `on_load` would not bring back.
        """
        failure = None
        self._revival.before_unload()
        from_import = any(not task.done() for task in self._tasks_from_import)
        await self._services.suspend()
        loaded, self._loaded = self._loaded, False
        try:
            if loaded:  # After a failed `on_load` it could overwrite good state.
                await self._instance.lifecycle("on_unload")
        except (Exception, asyncio.CancelledError) as error:
            failure = plugin_failure(error, self._folder).details["traceback"]

        spared = [self._peer.serving.get(call_id) for call_id in spared_calls]
        spared += [task for task, call_id in self._calls.awaiting_reload.items() if call_id in spared_calls]
        tasks = self._holdings.tasks(besides=[task for task in (asyncio.current_task(), *spared) if task])
        for task in tasks:
            task.cancel()
        stubborn = (await asyncio.wait(tasks, timeout=_CANCEL_GRACE))[1] if tasks else ()
        await asyncio.sleep(0)  # A transport closes its socket one loop turn after `close()`.

        leftovers = self._holdings.resources()
        if stubborn or from_import or self._instance.pool.jobs:
            leftovers.append("a task")
        if self._holdings.has_timers(besides=self._peer.sweeper):
            leftovers.append("a timer")
        if leftovers and spared_calls:  # The process has to stay for those calls, but its ports must go.
            self._holdings.drop_listeners()
        return {"failure": failure, "leftovers": leftovers}

    async def _check(self) -> None:
        try:
            passed = await self._instance.lifecycle("on_self_check")
        except Exception as error:
            failure = plugin_failure(error, self._folder)
            raise Refused(
                f"{failure.message.rstrip('.')}, so the self-check failed.", failure.details
            ) from None
        if passed is False:
            raise Refused("The self-check failed: on_self_check() returned False.")
        self._checked = True

    def _background_tasks(self) -> set[asyncio.Task[Any]]:
        current = asyncio.current_task()
        return self._holdings.tasks(besides=self._peer.serving.values()) - {current}
