"""Runs the operations on one plugin, one at a time and in the order asked."""

import asyncio
from collections.abc import Awaitable, Callable

import anyio

from plugbay_host.errors import PlugbayError, ReloadFailed
from plugbay_host.runtime.background import Background

Job = Callable[[], Awaitable[None]]


class JobQueue:
    """A job runs in its own task, so it goes on when whoever asked for it is cancelled or unloaded."""

    def __init__(self, background: Background) -> None:
        self._background = background
        self._turn = asyncio.Lock()
        self._last_waiting: tuple[Job, asyncio.Task[PlugbayError | None]] | None = None
        self._running = anyio.CancelScope()
        self._closed = False

    def submit(self, job: Job) -> asyncio.Task[PlugbayError | None]:
        """Queue a job. The same job asked for again before it starts is run once for both."""
        if self._last_waiting is None or self._last_waiting[0] != job:
            self._last_waiting = job, self._background.spawn(self._run(job))
        return self._last_waiting[1]

    async def run(self, job: Job) -> None:
        if error := await asyncio.shield(self.submit(job)):
            raise error

    def close(self) -> None:
        """Cancel the running job, and refuse the rest."""
        self._closed = True
        self._running.cancel()

    async def idle(self) -> None:
        async with self._turn:
            pass

    async def _run(self, job: Job) -> PlugbayError | None:
        async with self._turn:
            if self._last_waiting and self._last_waiting[1] is asyncio.current_task():
                self._last_waiting = None
            if not self._closed:
                with anyio.CancelScope() as self._running:
                    try:
                        await job()
                    except PlugbayError as error:
                        return error
                    return None
            return ReloadFailed("The plugin is being stopped.")
