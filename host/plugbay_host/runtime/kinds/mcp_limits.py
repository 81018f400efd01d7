"""An MCP server's messages are parsed on the host's loop, so they are weighed first, as a runner's are."""

import re
from collections.abc import AsyncIterator
from typing import Final

import httpx2

from plugbay_host.errors import PlugbayError
from plugbay_runner.wire.cost import MAX_COST

MAX_MESSAGE_BYTES: Final = 32 << 20
TOO_LARGE: Final = f"a message of over {MAX_MESSAGE_BYTES >> 20} MiB"

_COSTS: Final = {b",": 1, b":": 2, b"[": 4, b"{": 4}
_PLAIN_STRING: Final = re.compile(rb'"[^"\r\n]*+"')
_EVENT_ENDS: Final = (b"\n\n", b"\r\r", b"\n\r")


def excess(message: bytes | bytearray) -> str | None:
    """What is too much about some JSON, if anything is."""
    if len(message) > MAX_MESSAGE_BYTES:
        return TOO_LARGE
    if len(message) * max(_COSTS.values()) > MAX_COST and _cost(message) > MAX_COST:
        # Marks within a string cost nothing.
        unescaped = message.replace(b"\\\\", b"").replace(b'\\"', b"")
        if _cost(_PLAIN_STRING.sub(b"", unescaped, MAX_COST)) > MAX_COST:
            return f"a message of too many values (the limit is about {MAX_COST:,})"
    return None


def _cost(text: bytes | bytearray) -> int:
    return sum(text.count(mark) * cost for mark, cost in _COSTS.items())


async def weigh(response: httpx2.Response) -> None:
    """An HTTP client's hook, for before the body is read."""
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        raise PlugbayError("compressed its answer, which was not asked for")
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    has_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    response.stream = _Weighed(response.stream, has_events)


class _Weighed(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, has_events: bool) -> None:
        self._stream = stream
        self._has_events = has_events

    async def __aiter__(self) -> AsyncIterator[bytes]:
        held = bytearray()
        async for chunk in self._stream:
            unseen = max(0, len(held) - 1)
            held += chunk
            if self._has_events and (end := max(held.rfind(mark, unseen) for mark in _EVENT_ENDS)) >= 0:
                self._check(held[:end])
                del held[:end]
            if len(held) > MAX_MESSAGE_BYTES:
                self._check(held)
            yield chunk
        self._check(held)

    async def aclose(self) -> None:
        await self._stream.aclose()

    def _check(self, message: bytearray) -> None:
        if problem := excess(message):
            # For these, the official client fails the one request and keeps the connection.
            raise (httpx2.SSEError if self._has_events else httpx2.StreamError)(f"it sent {problem}")
