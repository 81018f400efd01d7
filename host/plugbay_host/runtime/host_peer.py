"""The host's end of a generation's connection."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from time import monotonic
from typing import Any

from plugbay_runner.wire import GuardedPeer
from plugbay_sdk.errors import CallFailed, ErrorCode


class HostPeer(GuardedPeer):
    def request_here(
        self, work: Callable[[int], Coroutine[Any, Any, Any]], timeout: float, context: Any = None
    ) -> asyncio.Future[Any]:
        """A call that the host answers itself. It is pending like any other, so a swap waits for it."""
        answer = self._expect(timeout, context)
        task = self._loop.create_task(work(self.last_id))
        task.add_done_callback(partial(self._answered_here, self.last_id))
        return answer

    def _answered_here(self, call_id: int, task: asyncio.Task[Any]) -> None:
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if error is None:
            self._settle(call_id, None, task.result())
        elif isinstance(error, CallFailed):
            self._settle(call_id, error)
        else:
            self._settle(call_id, CallFailed(ErrorCode.E_UNKNOWN, f"{type(error).__name__}: {error}"))

    def _expect(self, timeout: float, context: Any) -> asyncio.Future[Any]:
        if self.closed:
            raise CallFailed(ErrorCode.E_DISCONNECTED, "The connection has closed.")
        self.last_id = self.last_id % 0xFFFFFFFF + 1
        answer, deadline = self._loop.create_future(), monotonic() + timeout
        self.pending[self.last_id] = (answer, deadline, context)
        self._sweep_at(min(deadline, self._next_sweep))
        return answer
