"""The host's end of a connection. Whatever the other end sends or fails to read, it gets only its turn."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from time import monotonic, thread_time
from typing import Any, Final

from plugbay_runner.wire.codec import LARGE_BYTES, REQUEST, RESPONSE, Encoder, Message, ProtocolError
from plugbay_runner.wire.peer import Peer, Service, from_wire
from plugbay_runner.wire.wary import WaryDecoder
from plugbay_sdk.errors import CallFailed, ErrorCode

# For the requests being served, and again for the answers that the other end has not read.
MAX_HELD_BYTES: Final = 256 << 20
# One loop turn takes this many answers, or an eighth as many requests.
_TURN: Final = 256
_REQUEST_SHARE: Final = 8
# A neighbour's message takes dozens of loop turns, so the author of a long one rests for a multiple of it.
_LONG_TURN: Final = 0.003
_REST_FACTOR: Final = 3
_LONGEST_REST: Final = 0.05
_TIMED_TURNS: Final = 100
_PROBE_ID: Final = 0


class GuardedPeer(Peer):
    """It stops reading while the other end will not read. Only one end may, or both could wait."""

    def __init__(self, service: Service) -> None:
        # The other end trusts this one, and takes messages of any cost.
        super().__init__(service, Encoder())
        # Set by any sign of life, and cleared by whoever watches for one.
        self.heard = False
        # Roughly the memory of the large requests being served.
        self.held_bytes = 0
        self._wary = WaryDecoder()
        self._waiting: deque[Iterator[Message | None]] = deque()
        self._turn_due = False
        self._timed_turns = _TIMED_TURNS

    def probe(self, method: str, params: list[Any]) -> None:
        """Ask for a sign of life. It is no pending call, so nothing waits for it."""
        self._write(self._encode([REQUEST, _PROBE_ID, method, params]))

    def data_received(self, data: bytes) -> None:
        self._receive(data)
        if len(data) > LARGE_BYTES:
            self._keep_heap()
            if more := self._read_ahead(self._wary.missing):
                self._receive(more)

    def _receive(self, data: bytes) -> None:
        messages = self._wary.feed(data)
        if self._waiting or self._turn_due:
            self._waiting.append(messages)
            self._transport.pause_reading()
        elif not self._take(messages):
            self._waiting.append(messages)
            self._read_on()

    def connection_lost(self, exc: Exception | None) -> None:
        self._waiting.clear()
        self._wary = WaryDecoder()  # Half a message may be large.
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._transport.pause_reading()

    def resume_writing(self) -> None:
        self.heard = True
        super().resume_writing()
        self._read_on()

    def _read_on(self) -> None:
        if self._paused or self._turn_due or self._transport.is_closing():
            return
        if self._waiting:
            self._turn_due = True
            self._loop.call_soon(self._catch_up)
        else:
            self._transport.resume_reading()

    def _catch_up(self) -> None:
        self._turn_due = False
        if self._waiting and not self._paused and self._take(self._waiting[0]):
            self._waiting.popleft()
        self._read_on()

    def _take(self, messages: Iterator[Message | None]) -> bool:
        """Take one turn's worth. Returns whether that was all."""
        self.heard = True
        # Processor time costs a system call to read, so it is read only after a turn that looked long.
        clock = thread_time if self._timed_turns else monotonic
        turn, began = _TURN, clock()
        try:
            for message in messages:
                if message is None:
                    return False
                if self._wary.has_more:
                    self._flush_due = True
                if message[0] == RESPONSE:
                    error = message[2]
                    self._settle(message[1], None if error is None else from_wire(error), message[3])
                    turn -= 1
                else:
                    self._accept(message)
                    turn -= _REQUEST_SHARE
                if turn <= 0:
                    return False
        except ProtocolError as error:
            self._abort(error)
        finally:
            if self._flush_due:
                self._flush()
            # A turn full of ordinary calls may take three times as long.
            if (spent := clock() - began) > _LONG_TURN * (3 - 2 * turn / _TURN):
                if self._timed_turns:
                    self._rest(min(spent * _REST_FACTOR, _LONGEST_REST))
                self._timed_turns = _TIMED_TURNS
            elif self._timed_turns:
                self._timed_turns -= 1
        return True

    def _rest(self, seconds: float) -> None:
        if not self._turn_due:
            self._turn_due = True
            self._loop.call_later(seconds, self._catch_up)

    def _accept(self, message: Message) -> None:
        if message[0] != REQUEST:
            self._service.notified(message[1], message[2])
            return
        if message[1] in self.serving:  # It would escape the count of calls in flight.
            raise ProtocolError("a request with the id of one that is still being served")
        if weight := self._wary.weight:
            self._wary.weight = 0
            self.held_bytes += weight
            self._begin(message).add_done_callback(partial(self._release, weight))
        else:
            self._begin(message)

    def _release(self, weight: int, _: object) -> None:
        self.held_bytes -= weight

    def _check_room(self) -> None:
        if self._transport.get_write_buffer_size() > MAX_HELD_BYTES:
            raise CallFailed(
                ErrorCode.E_TOO_LARGE,
                f"The answer was dropped, because {MAX_HELD_BYTES >> 20} MiB of earlier ones are unread. "
                "Ask for less at once.",
            )
