"""One end of a connection: concurrent calls both ways, with deadlines and back-pressure.

This is the per-call path, so it is a bare protocol: a future per call, one timer per connection,
and few writes per loop turn.
"""

import asyncio
import math
import os
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Final, Protocol, cast

from plugbay_runner.wire import heap
from plugbay_runner.wire.codec import (
    LARGE_BYTES,
    NOTIFICATION,
    REQUEST,
    RESPONSE,
    Encoder,
    Message,
    Parts,
    ProtocolError,
)
from plugbay_sdk.errors import CallFailed, ErrorCode

# Unsent bytes at which requests start to wait, unencoded, for the other end to read.
_HIGH_WATER: Final = 1 << 20
_READ_AHEAD: Final = 2 << 20
_MAX_ERROR_CHARS: Final = 64 << 10
# With no more than this in one write, the other end works on some while this end makes the rest.
_JOINED_MESSAGES: Final = 16
_SWEEP_INTERVAL: Final = 0.01
# A sweep this late means that this process was stalled or suspended.
_STALL: Final = 0.25

# The answer, the deadline, and whatever the caller wants to find again by the call's id.
PendingCall = tuple[asyncio.Future[Any], float, Any]


class Service(Protocol):
    """What one end does for the other."""

    def serve(self, call_id: int, method: str, params: list[Any]) -> Coroutine[Any, Any, Any]:
        """Answer a request. Each runs in its own task, so it may call back before it answers."""

    def notified(self, method: str, params: list[Any]) -> None: ...

    def disconnected(self, fault: str | None) -> None:
        """The connection is gone. `fault` is what the other end sent, if that ended it."""


class Peer(asyncio.Protocol):
    """A subclass decodes what arrives, as far as it trusts the other end."""

    def __init__(self, service: Service, encoder: Encoder) -> None:
        self.pending: dict[int, PendingCall] = {}
        self.serving: dict[int, asyncio.Task[None]] = {}
        self.on_settled: Callable[[], None] | None = None
        self.closed = False
        self._service = service
        self._loop = asyncio.get_running_loop()
        self._encode = encoder.encode_without_copy
        self._transport: asyncio.Transport
        self.last_id = 0
        self._outbox: list[bytes] = []
        self._flush_due = False
        self._paused = False
        self._unsent: deque[Message] = deque()
        self.sweeper: asyncio.TimerHandle | None = None
        self._next_sweep = math.inf
        self._fault: str | None = None

    def request(
        self, method: str, params: list[Any], timeout: float, context: Any = None
    ) -> asyncio.Future[Any]:
        """Start a call. A timeout frees the caller and leaves the other end working."""
        message = [REQUEST, self._next_id(), method, params]
        if self._paused:
            self._unsent.append(message)
        else:
            self._write(self._encode(message))
        return self._expect(timeout, context)

    def notify(self, method: str, params: list[Any]) -> None:
        self._write(self._encode([NOTIFICATION, method, params]))

    def close(self) -> None:
        self._transport.abort()

    def _next_id(self) -> int:
        if self.closed:
            raise _disconnected()
        self.last_id = self.last_id % 0xFFFFFFFF + 1
        return self.last_id

    def _expect(self, timeout: float, context: Any) -> asyncio.Future[Any]:
        """The answer to the call that has the latest id."""
        answer = self._loop.create_future()
        deadline = monotonic() + timeout
        self.pending[self.last_id] = (answer, deadline, context)
        if deadline < self._next_sweep:
            self._sweep_at(deadline)
        return answer

    # Receiving

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(_HIGH_WATER)

    def _read_ahead(self, most: int) -> bytes:
        """More of a large message, if it waits in the socket. The loop would copy it once more, in pieces."""
        transport = self._transport
        if most > LARGE_BYTES and (wire := transport.get_extra_info("socket")) and transport.is_reading():
            with suppress(OSError):  # Nothing waits, or the loop will find the connection broken.
                return os.read(wire.fileno(), min(most, _READ_AHEAD))
        return b""

    def _abort(self, error: ProtocolError) -> None:
        self._fault = str(error)
        self.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self._unsent.clear()
        if self.sweeper:
            self.sweeper.cancel()
        # The sweeper would have done this, and no other connection knows that it is due.
        if (release_at := heap.release_if_quiet()) < math.inf:
            self._loop.call_later(release_at - monotonic() + _SWEEP_INTERVAL, heap.release_if_quiet)
        self._service.disconnected(self._fault)
        for call_id in list(self.pending):
            self._settle(call_id, _disconnected())

    def _begin(self, request: Message) -> asyncio.Task[None]:
        _, call_id, method, params = request
        # Only this task starts eagerly. A task factory would reorder a plugin's own code as well.
        task = asyncio.Task(self._answer(call_id, method, params), loop=self._loop, eager_start=True)
        if not task.done():
            self.serving[call_id] = task
        return task

    async def _answer(self, call_id: int, method: str, params: list[Any]) -> None:
        try:
            result = await self._service.serve(call_id, method, params)
            if self._paused:
                self._check_room()
            packed = self._encode([RESPONSE, call_id, None, result])
        except (Exception, asyncio.CancelledError) as error:
            packed = self._encode([RESPONSE, call_id, _to_wire(error), None])
        self.serving.pop(call_id, None)
        self._write(packed)

    def _check_room(self) -> None:
        """Raise CallFailed if another answer must not be added to those that are unread."""

    def _settle(self, call_id: int, error: CallFailed | None, result: Any = None) -> None:
        call = self.pending.pop(call_id, None)
        if call is None:  # It timed out earlier.
            return
        answer = call[0]
        if answer.cancelled():
            pass
        elif error is None:
            answer.set_result(result)
        else:
            answer.set_exception(error)
        if self.on_settled:
            self.on_settled()

    # Sending

    def _write(self, packed: bytes | Parts) -> None:
        if not isinstance(packed, bytes):
            self._keep_heap()
            self._send_outbox()
            for part in packed:
                if not self._transport.is_closing():
                    self._transport.write(part)
            return
        if self._flush_due:
            self._outbox.append(packed)
            if len(self._outbox) >= _JOINED_MESSAGES:
                self._send_outbox()
        elif len(self.pending) + len(self.serving) > 1:
            # Other calls are under way, and more may be written this turn.
            self._outbox.append(packed)
            self._flush_due = True
            self._loop.call_soon(self._flush)
        elif not self._transport.is_closing():
            self._transport.write(packed)

    def _flush(self) -> None:
        self._flush_due = False
        self._send_outbox()

    def _send_outbox(self) -> None:
        if outbox := self._outbox:
            self._outbox = []
            if not self._transport.is_closing():
                self._transport.write(b"".join(outbox))

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        while self._unsent and not self._paused:
            message = self._unsent.popleft()
            try:
                self._write(self._encode(message))
            except CallFailed as error:
                self._settle(message[1], error)

    # Deadlines

    def _keep_heap(self) -> None:
        if (until := heap.keep()) < self._next_sweep and not self.closed:
            self._sweep_at(until)

    def _sweep_at(self, when: float) -> None:
        if self.sweeper:
            self.sweeper.cancel()
        self._next_sweep = when
        self.sweeper = self._loop.call_later(max(when - monotonic(), _SWEEP_INTERVAL), self._sweep)

    def _sweep(self, *, after_stall: bool = False) -> None:
        now = monotonic()
        if now - self._next_sweep > _STALL and not after_stall:
            # Answers that came in time may be waiting unread.
            self.sweeper = self._loop.call_later(_STALL, partial(self._sweep, after_stall=True))
            return
        self._next_sweep = math.inf
        for call_id in [call_id for call_id, call in self.pending.items() if call[1] <= now]:
            self._settle(call_id, CallFailed(ErrorCode.E_TIMEOUT, "No answer came before the deadline."))
        self._unsent = deque(message for message in self._unsent if message[1] in self.pending)
        earliest = min([heap.release_if_quiet(), *(call[1] for call in self.pending.values())])
        if earliest < self._next_sweep:
            self._sweep_at(earliest)


def _disconnected() -> CallFailed:
    return CallFailed(ErrorCode.E_DISCONNECTED, "The connection closed before the answer came.")


def _to_wire(error: BaseException) -> dict[str, Any]:
    if not isinstance(error, CallFailed):
        error = CallFailed(ErrorCode.E_UNKNOWN, f"{type(error).__name__}: {error}")
    return {
        "code": error.code.value,
        "message": error.message[:_MAX_ERROR_CHARS],
        "details": error.details,
    }


def from_wire(error: Any) -> CallFailed:
    match error:
        case {"code": str(code), "message": str(message)}:
            details = error.get("details")
            known = ErrorCode.__members__.get(code, ErrorCode.E_UNKNOWN)
            return CallFailed(
                known, message[:_MAX_ERROR_CHARS], details if isinstance(details, dict) else None
            )
        case str():
            return CallFailed(ErrorCode.E_PLUGIN_ERROR, error[:_MAX_ERROR_CHARS])
    return CallFailed(ErrorCode.E_UNKNOWN, "The error in the answer has no `code` and `message`.")
