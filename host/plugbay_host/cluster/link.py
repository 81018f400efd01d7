"""One session between the host and a worker: numbered messages that carry a tunnel for each runner.

NATS delivers a message at most once, and in order. Nothing is sent twice here either, so a gap in the
numbers ends the session, and with it every runner.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from enum import IntEnum
from typing import Any, Final, Protocol

import msgpack

from plugbay_host.cluster.broker import MAX_MESSAGE_BYTES, Connection

VERSION: Final = 1
# The number of a message outside the count, which ends the session. Its body is the reason.
FAREWELL: Final = -1
# What a tunnel may have under way. So the broker never sees a slow consumer, and beats are not kept waiting.
WINDOW: Final = 512 << 10
_PIECE: Final = MAX_MESSAGE_BYTES // 2
# What a piece counts for beyond its bytes, so that small ones are bounded too.
_OVERHEAD: Final = 128
MALFORMED: Final = (ValueError, TypeError, KeyError, OverflowError)


class Kind(IntEnum):
    # Of the session
    WELCOME = 0
    BEAT = 1
    LEAVING = 2
    # Of a tunnel, and never kept waiting
    OPEN = 3
    CREDIT = 4
    KILL = 5
    STACK = 6
    EXIT = 7
    # Of a tunnel, in pieces
    WIRE = 8
    ORDER = 9
    WANTED = 10
    FILE = 11
    PROGRESS = 12
    STARTED = 13
    OUTPUT = 14
    USAGE = 15
    CONFIG = 16
    REFUSED = 17
    EDITED = 18


# Making one for each message would take longer than packing it.
_pack: Final = msgpack.Packer().pack


def envelope(session: str, number: int, body: Any) -> bytes:
    return _pack((session, number, body))


class Link:
    def __init__(
        self, connection: Connection, subject: str, session: str, on_frame: Callable[[int, int, Any], None]
    ) -> None:
        """`on_frame` gets the frames that belong to no open tunnel."""
        self.session = session
        self.tunnels: dict[int, Tunnel] = {}
        self._connection = connection
        self._subject = subject
        self._on_frame = on_frame
        self._sent = self._received = 0
        self._closed = False

    def post(self, tunnel: int, kind: int, value: Any = None, *, more: bool = False) -> None:
        if not self._closed:
            self._sent += 1
            self._connection.publish(
                self._subject, envelope(self.session, self._sent, (tunnel, kind, value, more))
            )

    def close(self) -> None:
        """Send nothing more."""
        self._closed = True

    def receive(self, number: int, frame: Any) -> None:
        """Raises one of `MALFORMED`."""
        self._received += 1
        if number != self._received:
            raise ValueError("a message was lost")
        key, kind, value, more = frame
        if tunnel := self.tunnels.get(key):
            tunnel.receive(kind, value, more)
        else:
            self._on_frame(key, kind, value)


class End(Protocol):
    """Who is at this end of a tunnel."""

    def on_wire(self, data: bytes) -> None:
        """All of one `write`, so a link that ends never leaves half of a request on a runner's wire."""

    def on_message(self, kind: int, value: Any) -> None: ...

    def on_pressure(self, full: bool) -> None:
        """Whether more than a window's worth waits to be sent."""


class Tunnel:
    """A runner's wire, and messages of any size about that runner, in order and with flow control."""

    def __init__(self, link: Link, key: int, end: End, max_message_bytes: int) -> None:
        self.backlog = 0
        self.emptied = asyncio.Event()
        self.emptied.set()
        self._link = link
        self._key = key
        self._end = end
        self._max_message_bytes = max_message_bytes
        self._waiting: deque[tuple[int, memoryview, bool]] = deque()
        self._credit = WINDOW
        self._owed = 0
        self._paused = self._full = False
        self._message = bytearray()
        link.tunnels[key] = self

    def close(self) -> None:
        self._link.tunnels.pop(self._key, None)
        self.discard()

    def discard(self) -> None:
        """Send nothing more but signals."""
        self._waiting.clear()
        self._credit = self.backlog = 0
        self.emptied.set()

    def signal(self, kind: Kind, value: int | None = None) -> None:
        self._link.post(self._key, kind, value)

    def tell(self, kind: Kind, value: Any) -> None:
        self.write(msgpack.packb(value), kind)

    def write(self, data: bytes, kind: int = Kind.WIRE) -> None:
        size = len(data)
        if size <= _PIECE and self._credit > 0 and not self._waiting:
            self._credit -= size + _OVERHEAD
            self._link.post(self._key, kind, data)
            return
        view = memoryview(data)
        self._waiting += ((kind, view[at : at + _PIECE], at + _PIECE < size) for at in range(0, size, _PIECE))
        self.backlog += size
        self.emptied.clear()
        self._send_waiting()

    def pause(self) -> None:
        """Let the other end send no more than its window."""
        self._paused = True

    def resume(self) -> None:
        self._paused = False
        self._repay()

    def receive(self, kind: int, value: Any, more: bool) -> None:
        if kind < Kind.WIRE:
            if kind == Kind.CREDIT:
                self._credit += value
                self._send_waiting()
            else:
                self._end.on_message(kind, value)
            return
        if self._owed >= WINDOW or not isinstance(value, bytes):
            raise ValueError("more was sent than was allowed")
        self._owed += len(value) + _OVERHEAD
        if more or self._message:
            self._message += value
            if len(self._message) > self._max_message_bytes:
                raise ValueError("a message was too large")
            if more:
                self._repay()
                return
            value, self._message = bytes(self._message), bytearray()
        if kind == Kind.WIRE:
            self._end.on_wire(value)
        else:
            self._end.on_message(kind, msgpack.unpackb(value))
        self._repay()

    def _repay(self) -> None:
        if self._owed >= WINDOW // 4 and not self._paused:
            self.signal(Kind.CREDIT, self._owed)
            self._owed = 0

    def _send_waiting(self) -> None:
        while self._waiting and self._credit > 0:
            kind, piece, more = self._waiting.popleft()
            self._credit -= len(piece) + _OVERHEAD
            self.backlog -= len(piece)
            self._link.post(self._key, kind, piece, more=more)
        if not self._waiting:
            self.emptied.set()
        if (full := self.backlog > WINDOW) != self._full:
            self._full = full
            self._end.on_pressure(full)
