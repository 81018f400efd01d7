"""Tasks that belong to the host rather than to whoever asked for them."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any, Self

import anyio

from plugbay_host.logs import get_logger
from plugbay_host.runtime.cause import current_cause

log = get_logger()


class Background:
    """A scope for work that nobody waits for. One task's failure is logged and spares the others."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            while self._tasks:
                for task in self._tasks:
                    task.cancel()
                await asyncio.wait(self._tasks)

    def spawn[T](self, work: Coroutine[Any, Any, T], *, at_once: bool = False) -> asyncio.Task[T]:
        """Start `work`. No running call waits for it, so it keeps only the depth of its cause.

        With `at_once` it runs as far as its first wait before this returns.
        """
        context = contextvars.Context()
        if cause := current_cause.get():
            context.run(current_cause.set, cause.detached())
        task = asyncio.Task(work, loop=asyncio.get_running_loop(), context=context, eager_start=at_once)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed", exc_info=error)
