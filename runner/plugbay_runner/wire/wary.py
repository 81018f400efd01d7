"""Decodes the bytes of an end that is not trusted, in short steps and in bounded memory.

MessagePack can turn one byte into 64 of Python objects, and a five-byte header into a list of millions.
So only a modest message that arrives whole is decoded at once. Any other is first measured, without
building anything, and then built a step at a time.
"""

from collections import deque
from collections.abc import Generator, Iterator
from itertools import pairwise
from time import thread_time
from typing import Any, Final

import msgpack

from plugbay_runner.wire.codec import (
    DECODING_ERRORS,
    REQUEST,
    Message,
    Parts,
    ProtocolError,
    check_size,
    extension,
    not_messagepack,
    well_formed,
)
from plugbay_sdk.errors import CallFailed, ErrorCode

# A value costs 1, an array or a map 4, each entry of a map 2 more, and a date 16.
MAX_COST: Final = 1 << 20
_BYTES_PER_COST: Final = 32
_STEP_COST: Final = 1024
# The size from which a request is worth weighing.
_LIGHT_BYTES: Final = 4096
_QUICK_ARRAY: Final = 1024
_QUICK_MAP: Final = 256
_MAP_SECONDS: Final = 0.02
_OPTIONS: Final[dict[str, Any]] = {"strict_map_key": False, "ext_hook": extension, "timestamp": 1}


def _forms() -> list[tuple[int, int, int, int, int]]:
    """By first byte: fixed size, bytes that hold a length, the length if none do, values per unit, cost."""
    forms = [(1, 0, 0, 0, 1)] * 256
    for length in range(16):
        forms[0x80 + length] = (1, 0, length, 2, 4)
        forms[0x90 + length] = (1, 0, length, 1, 4)
    for length in range(32):
        forms[0xA0 + length] = (1, 0, length, 0, 1)
    for step, width in enumerate((1, 2, 4)):
        forms[0xC4 + step] = forms[0xD9 + step] = (1 + width, width, 0, 0, 1)
        forms[0xC7 + step] = (2 + width, width, 0, 0, 16)
    for first, size in enumerate((4, 8, 1, 2, 4, 8, 1, 2, 4, 8), 0xCA):
        forms[first] = (1 + size, 0, 0, 0, 1)
    for first, size in enumerate((1, 2, 4, 8, 16), 0xD4):
        forms[first] = (2 + size, 0, 0, 0, 16)
    forms[0xDC:0xE0] = [(1 + width, width, 0, values, 4) for values in (1, 2) for width in (2, 4)]
    return forms


_FORMS: Final = _forms()


class _Measure:
    """Finds where the message at the start of `data` ends, and what building it would cost."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.data: Any = bytearray(data)
        self.end = 0
        self.cost = 0
        # Offsets between which building is one step.
        self.steps = [0]
        self._owed = 1

    @property
    def weight(self) -> int:
        return self.end + self.cost * _BYTES_PER_COST

    def advance(self) -> Generator[None, None, bool]:
        """Yields after each step. Returns whether the whole message is there."""
        # This runs for every value, so it works on locals.
        data, size, end, cost, owed = self.data, len(self.data), self.end, self.cost, self._owed
        step_ends = len(self.steps) * _STEP_COST
        while owed and end < size:
            fixed, width, length, values, price = _FORMS[data[end]]
            if width:
                if end + width >= size:
                    break
                length = int.from_bytes(data[end + 1 : end + 1 + width])
            if values:
                end += fixed
                owed += length * values - 1
                cost += price + 2 * length * (values - 1)
            else:
                end += fixed + length
                owed -= 1
                cost += price
            if cost + owed > MAX_COST:
                raise ProtocolError(f"a message of too many values (the limit is about {MAX_COST:,})")
            if cost > step_ends:
                step_ends += _STEP_COST
                self.steps.append(end)
                yield
        self.end, self.cost, self._owed = end, cost, owed
        check_size(end)
        return not owed and end <= size

    def build(self) -> Generator[None, None, Any]:
        data = memoryview(self.data)
        if len(self.steps) == 1:
            return msgpack.unpackb(data[: self.end], object_pairs_hook=_map, **_OPTIONS)
        unpacker = msgpack.Unpacker(object_pairs_hook=_map, **_OPTIONS)
        for start, end in pairwise([*self.steps, self.end]):
            yield
            unpacker.feed(data[start:end])
            for message in unpacker:
                return message
        raise ValueError("the message ends early")


def refuse_if_costly(parts: Parts) -> None:
    """For the sender, since a `WaryDecoder` would end the connection. No part may end within a header."""
    measure = _Measure(b"")
    try:
        for part in parts:
            measure.data = part
            deque(measure.advance(), maxlen=0)
            measure.end -= len(part)
    except ProtocolError as error:
        raise CallFailed(
            ErrorCode.E_TOO_LARGE, f"This would be {error}. Send fewer at once, or pack them as bytes."
        ) from None


def _map(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Numbers can be chosen to collide as keys. Strings cannot, because their hashes are salted."""
    if len(pairs) <= _QUICK_MAP or all(type(key) is str for key, _ in pairs):
        return dict(pairs)
    built: dict[Any, Any] = {}
    deadline = thread_time() + _MAP_SECONDS
    for start in range(0, len(pairs), _QUICK_MAP):
        built.update(pairs[start : start + _QUICK_MAP])
        if thread_time() > deadline:
            raise ProtocolError("a map that is too slow to build (use strings as keys)")
    return built


class WaryDecoder:
    def __init__(self) -> None:
        # Roughly the memory of the request last yielded, unless that is small. Its reader resets it.
        self.weight = 0
        # Whether any bytes follow the message last yielded.
        self.has_more = False
        self._partial: _Measure | None = None
        self._reset()

    def feed(self, data: bytes | memoryview) -> Iterator[Message | None]:
        """Yield the messages that `data` completes, and None wherever others should get a turn.

        Exhaust it before feeding more. After a ProtocolError the decoder is spent.
        """
        try:
            while data:
                if partial := self._partial:
                    partial.data += data
                else:
                    quick, base, start = self._quick, self._fed, 0
                    self._fed += len(data)
                    quick.feed(data)
                    try:
                        for message in quick:
                            end = quick.tell() - base
                            well_formed(message)
                            if end - start > _LIGHT_BYTES and message[0] == REQUEST:
                                measure = _Measure(memoryview(data)[start:end])
                                yield from measure.advance()
                                self.weight = measure.weight
                            self.has_more = end < len(data)
                            yield message
                            if not self.has_more:
                                return
                            start = end
                    except ValueError as error:
                        # A container that is only too long for this path raises a plain ValueError.
                        if type(error) is not ValueError:
                            raise
                    self._reset()
                    partial = self._partial = _Measure(memoryview(data)[start:])
                if not (yield from partial.advance()):
                    return
                message = well_formed((yield from partial.build()))
                self.weight = partial.weight if message[0] == REQUEST else 0
                self._partial, data = None, bytes(partial.data[partial.end :])
                self.has_more = bool(data)
                yield message
                if data:
                    yield None
        except DECODING_ERRORS as error:
            raise not_messagepack(error) from None

    def _reset(self) -> None:
        self._quick = msgpack.Unpacker(
            read_size=_LIGHT_BYTES, max_array_len=_QUICK_ARRAY, max_map_len=_QUICK_MAP, **_OPTIONS
        )
        self._fed = 0
