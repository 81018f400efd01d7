"""Runs the `@Service` coroutines that the host asks for, and restarts one that ends."""

import asyncio
import logging
from contextvars import Context
from pathlib import Path
from time import monotonic
from typing import Final, NamedTuple

from plugbay_runner.failures import plugin_failure
from plugbay_runner.host_calls import current_call
from plugbay_runner.instance import Instance

FIRST_PAUSE: Final = 0.5
LONGEST_PAUSE: Final = 60.0
STOP_GRACE: Final = 3.0


class _Running(NamedTuple):
    task: asyncio.Task[None]
    context: Context


class Services:
    """A service runs while the host wants it and the plugin is loaded."""

    def __init__(self, instance: Instance, logger: logging.Logger, folder: Path) -> None:
        self._instance = instance
        self._logger = logger
        self._folder = folder
        self._loaded = False
        self._wanted: dict[str, str] = {}
        self._running: dict[str, _Running] = {}
        self._stopping: set[str] = set()

    async def run_only(self, handlers: dict[str, str]) -> bool:
        """Takes each service's name and its method's. Returns whether all the others have ended."""
        self._wanted = handlers
        self._start_wanted()
        return await self._stop(self._running.keys() - handlers.keys())

    def resume(self) -> None:
        """After `on_load`. Only a generation that was published before has any to start."""
        self._loaded = True
        self._start_wanted()

    async def suspend(self) -> None:
        if self._loaded:
            self._loaded = False
            await self._stop(set(self._running))

    def _start_wanted(self) -> None:
        for name in self._wanted.keys() - self._running.keys() if self._loaded else ():
            context = Context()
            task = asyncio.create_task(self._keep(name, self._wanted[name]), name=name, context=context)
            self._running[name] = _Running(task, context)
            task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        name = next(name for name, running in self._running.items() if running.task is task)
        del self._running[name]
        if name in self._stopping:
            self._stopping.remove(name)
            self._start_wanted()

    async def _stop(self, names: set[str]) -> bool:
        stopping = [self._running[name] for name in names]
        # Cancelling one a second time would cut its clean-up short.
        for name in names - self._stopping:
            self._stopping.add(name)
            task, context = self._running[name]
            # Its clean-up is now part of the host's request, so a swap does not hold up what it calls.
            context.run(current_call.set, current_call.get())
            task.cancel()
        if not stopping:
            return True
        _, stubborn = await asyncio.wait([task for task, _ in stopping], timeout=STOP_GRACE)
        for task in stubborn:
            self._logger.warning("The service %s goes on though it is cancelled.", task.get_name())
        return not stubborn

    async def _keep(self, name: str, method: str) -> None:
        pause = FIRST_PAUSE
        while True:
            began, ending = monotonic(), "returned."
            try:
                await self._instance.call(self._instance.handler("SERVICE", name, method), {})
            except Exception as error:
                ending = f"raised:\n{plugin_failure(error, self._folder).details['traceback']}"
            except asyncio.CancelledError:
                ending = "was cancelled."
            if name in self._stopping:
                if ending.startswith("raised"):
                    self._logger.error("While stopping, the service %s %s", name, ending.rstrip())
                return
            if monotonic() - began >= LONGEST_PAUSE:
                pause = FIRST_PAUSE
            level = logging.ERROR if ending.startswith("raised") else logging.INFO
            self._logger.log(
                level, "The service %s %s\nIt starts again in %g s.", name, ending.rstrip(), pause
            )
            await asyncio.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE)
