"""The host's end of a generation's connection."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from plugbay_runner.wire import GuardedPeer
from plugbay_sdk.errors import CallFailed, ErrorCode


class HostPeer(GuardedPeer):
    def request_here(
        self, work: Callable[[int], Coroutine[Any, Any, Any]], timeout: float, context: Any = None
    ) -> asyncio.Future[Any]:
        """A call that the host answers itself. It is pending like any other, so a swap waits for it."""
        call_id = self._next_id()
        task = self._loop.create_task(work(call_id))
        task.add_done_callback(partial(self._answered_here, call_id))
        return self._expect(timeout, context)

    def _answered_here(self, call_id: int, task: asyncio.Task[Any]) -> None:
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if error is None:
            self._settle(call_id, None, task.result())
        elif isinstance(error, CallFailed):
            self._settle(call_id, error)
        else:
            self._settle(call_id, CallFailed(ErrorCode.E_UNKNOWN, f"{type(error).__name__}: {error}"))
