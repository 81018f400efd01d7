"""Runs the operations on one plugin, one at a time and in the order asked."""

import asyncio
from collections.abc import Awaitable, Callable

import anyio
import anyio.lowlevel

from plugbay_host.errors import PlugbayError, ReloadFailed
from plugbay_host.runtime.background import Background

Operation = Callable[[], Awaitable[None]]


class OperationQueue:
    """Each runs in its own task, so it goes on when whoever asked for it is cancelled or unloaded."""

    def __init__(self, background: Background) -> None:
        self._background = background
        self._turn = asyncio.Lock()
        self._last_waiting: tuple[Operation, asyncio.Task[PlugbayError | None]] | None = None
        self._running = anyio.CancelScope()
        self._closed = False

    def submit(self, operation: Operation) -> asyncio.Task[PlugbayError | None]:
        """The same operation asked for again before it starts is run once for both."""
        if self._last_waiting is None or self._last_waiting[0] != operation:
            self._last_waiting = operation, self._background.spawn(self._run(operation))
        return self._last_waiting[1]

    async def run(self, operation: Operation) -> None:
        if error := await asyncio.shield(self.submit(operation)):
            raise error

    async def catch_up(self) -> None:
        """Wait for all that has been submitted, even if it has not begun."""
        await self.run(anyio.lowlevel.checkpoint)

    def close(self) -> None:
        """Cancel the running operation, and refuse the rest."""
        self._closed = True
        self._running.cancel()

    async def idle(self) -> None:
        async with self._turn:
            pass

    async def _run(self, operation: Operation) -> PlugbayError | None:
        async with self._turn:
            if self._last_waiting and self._last_waiting[1] is asyncio.current_task():
                self._last_waiting = None
            if not self._closed:
                with anyio.CancelScope() as self._running:
                    try:
                        await operation()
                    except PlugbayError as error:
                        return error
                    return None
            return ReloadFailed("The plugin is being stopped.")
