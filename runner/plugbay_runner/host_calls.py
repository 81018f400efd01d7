"""What the plugin asks of the host: each capability call, with its cause and its deadline."""

import asyncio
from contextvars import ContextVar
from time import monotonic
from typing import Any

from plugbay_runner.holdings import Holdings
from plugbay_runner.wire import Peer
from plugbay_sdk.errors import CallFailed, ErrorCode

# The host's call that the running code belongs to: its id and its deadline.
current_call: ContextVar[tuple[int | None, float]] = ContextVar("current_call", default=(None, 0.0))

_STORED_STATE = ("database.", "store.")
_READS = ("database.get", "database.count", "store.get", "store.keys")
_RELOADS = ("component.reload_plugin", "component.load_plugin")
# The host bounds each step of these itself. Giving up sooner would make a retry do the work twice.
_BOUNDED_BY_HOST = ("send.", "llm.", "api.call", *_RELOADS)
_HOST_BOUND = 3600.0
# So that the handler's caller sees the handler's timeout, not that of a call made inside it.
_DEADLINE_MARGIN = 1.0


class HostCalls:
    def __init__(self, peer: Peer, holdings: Holdings, timeout: float) -> None:
        # Until `on_load`, this may be a candidate that never serves, and it must leave no trace.
        self.allowed = asyncio.Event()
        # The tasks that wait for a reload, each with the call that it belongs to.
        self.awaiting_reload: dict[asyncio.Task[Any] | None, int | None] = {}
        self._peer = peer
        self._holdings = holdings
        self._timeout = timeout

    async def call(self, capability: str, args: dict[str, Any], timeout_ms: int | None) -> Any:
        if not self.allowed.is_set():
            await self.allowed.wait()
        call_id, deadline = current_call.get()
        if capability.startswith(_STORED_STATE):
            self._holdings.used_database(writing=capability not in _READS)
        if timeout_ms is not None:
            timeout = timeout_ms / 1000
        elif capability.startswith(_BOUNDED_BY_HOST):
            timeout = _HOST_BOUND
        else:
            timeout = max(self._timeout, deadline - monotonic() + _DEADLINE_MARGIN)
        answer = self._peer.request("call", [capability, args, call_id], timeout)
        if capability in _RELOADS:
            task = asyncio.current_task()
            self.awaiting_reload[task] = call_id
            answer.add_done_callback(lambda _: self.awaiting_reload.pop(task, None))
        try:
            return await answer
        except CallFailed as error:
            if error.code is ErrorCode.E_TIMEOUT:
                raise CallFailed(error.code, f"{capability} gave no answer within {timeout:.3g} s.") from None
            raise
