"""Builds one large message of an end that is not trusted, in short steps and in bounded memory.

A five-byte header can ask for a list of millions, so nothing is built until all of the message is there.
"""

from collections.abc import Generator, Iterable
from itertools import pairwise
from time import thread_time
from typing import Any, Final

import msgpack

from plugbay_runner.wire.codec import ProtocolError, extension
from plugbay_runner.wire.cost import CONTAINER, DATE, MAP_ENTRY, MAX_COST, Measure, too_many_values

OPTIONS: Final[dict[str, Any]] = {"strict_map_key": False, "ext_hook": extension, "timestamp": 1}
# So few keys are quick to build even if they collide.
QUICK_MAP: Final = 256
_MAP_SECONDS: Final = 0.02
# `_Tally` counts a container's values only once it is full. Until then they take up to 40 times their bytes.
_TALLIED_BYTES: Final = 4 << 20
# A neighbour's message takes dozens of loop turns, and waits for a slice in each.
_SLICE: Final = 4 << 10
_SKIPPED_SLICE: Final = 64 << 10
_CONTAINER_EXTRA: Final = CONTAINER - 1
_WHOLE_ENTRY: Final = MAP_ENTRY + 2

# Yields wherever others should get a turn, and returns whether the message is built.
_Steps = Generator[None, None, bool]


class Incoming:
    """The message that starts `data`. Add to that, and `read`, until it is built.

    It is measured first, in Python. If it turns out to have many values, that would take longer than
    building it, and msgpack counts them as it builds, where that is safe.
    """

    message: Any
    end: int
    cost: int

    def __init__(self, data: bytes | memoryview) -> None:
        self.data = bytearray(data)
        self._measure = Measure()
        self._may_tally = True
        self._skipper: msgpack.Unpacker | None = None
        self._skipped = 0

    @property
    def missing(self) -> int:
        return self._measure.end - len(self.data)

    def read(self) -> _Steps:
        measure = self._measure
        if len(measure.steps) == 1:
            is_whole = yield from measure.advance(self.data, one_step=True)
            if not is_whole and len(measure.steps) == 1:
                return False
        if len(measure.steps) > 1 and self._may_tally:
            is_built = yield from self._read_tallying()
            if self._may_tally:
                return is_built
        if not (yield from measure.advance(self.data)):
            return False
        self.end, self.cost = measure.end, measure.cost
        if len(measure.steps) == 1:
            self.message = msgpack.unpackb(
                memoryview(self.data)[: self.end], object_pairs_hook=_map, **OPTIONS
            )
        else:
            yield from self._build(msgpack.Unpacker(object_pairs_hook=_map, **OPTIONS), measure.steps)
        return True

    def _read_tallying(self) -> _Steps:
        """Clears `_may_tally` for a message that is too large, or has keys that could collide."""
        if not (yield from self._skip()):
            self._may_tally = self._skipped < _TALLIED_BYTES
            return False
        tally = _Tally()
        unpacker = msgpack.Unpacker(
            strict_map_key=True,
            list_hook=tally.array,
            object_hook=tally.map,
            ext_hook=tally.date,
            timestamp=1,
        )
        try:
            for _ in self._build(unpacker, range(0, self.end, _SLICE)):
                tally.cost()
                yield
        except ValueError:  # Any other fault is found again.
            self._may_tally = False
            return False
        self.cost = tally.cost()
        return True

    def _skip(self) -> _Steps:
        """Find the end. Returns whether that is there."""
        skipper = self._skipper = self._skipper or msgpack.Unpacker()
        while self._skipped < min(len(self.data), _TALLIED_BYTES):
            skipper.feed(piece := self.data[self._skipped : self._skipped + _SKIPPED_SLICE])
            self._skipped += len(piece)
            try:
                skipper.skip()
            except msgpack.OutOfData:
                yield
            else:
                self.end = skipper.tell()
                return True
        return False

    def _build(self, unpacker: msgpack.Unpacker, starts: Iterable[int]) -> Generator[None]:
        for start, end in pairwise([*starts, self.end]):
            yield
            unpacker.feed(memoryview(self.data)[start:end])
            for message in unpacker:
                self.message = message
                return
        raise ValueError("the message ends early")


class _Tally:
    """msgpack's hooks. They run for every container, so they only count."""

    def __init__(self) -> None:
        # Every value is counted as 1 by what holds it. Its own hook adds the rest.
        self._cost = 1

    def array(self, items: list[Any]) -> list[Any]:
        self._cost += len(items) + _CONTAINER_EXTRA
        return items

    def map(self, entries: dict[Any, Any]) -> dict[Any, Any]:
        self._cost += len(entries) * _WHOLE_ENTRY + _CONTAINER_EXTRA
        return entries

    def date(self, code: int, data: bytes) -> Any:
        self._cost += DATE - 1
        return extension(code, data)

    def cost(self) -> int:
        """Of the containers that are full. Raises ProtocolError past the limit."""
        if self._cost > MAX_COST:
            raise too_many_values()
        return self._cost


def _map(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Numbers can be chosen to collide as keys. Strings cannot, because their hashes are salted."""
    if len(pairs) <= QUICK_MAP or all(type(key) is str for key, _ in pairs):
        return dict(pairs)
    built: dict[Any, Any] = {}
    deadline = thread_time() + _MAP_SECONDS
    for start in range(0, len(pairs), QUICK_MAP):
        built.update(pairs[start : start + QUICK_MAP])
        if thread_time() > deadline:
            raise ProtocolError("a map that is too slow to build (use strings as keys)")
    return built
