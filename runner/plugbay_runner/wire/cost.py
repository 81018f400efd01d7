"""What building a message costs. MessagePack can turn one byte into 64 of Python objects."""

from collections.abc import Generator
from typing import Any, Final

from plugbay_runner.wire.codec import Parts, ProtocolError, check_size
from plugbay_sdk.errors import CallFailed, ErrorCode

MAX_COST: Final = 1 << 20
# A value costs 1, and these cost more.
CONTAINER: Final = 4
MAP_ENTRY: Final = 2
DATE: Final = 16
_BYTES_PER_COST: Final = 32
_STEP_COST: Final = 1024
_FLOAT: Final = 0xCB


def weight_of(size: int, cost: int) -> int:
    """Roughly the bytes that the built message takes."""
    return size + cost * _BYTES_PER_COST


def too_many_values() -> ProtocolError:
    return ProtocolError(f"a message of too many values (the limit is about {MAX_COST:,})")


def _forms() -> list[tuple[int, int, int, int, int]]:
    """By first byte: fixed size, bytes that hold a length, the length if none do, values per unit, cost."""
    forms = [(1, 0, 0, 0, 1)] * 256
    for length in range(16):
        forms[0x80 + length] = (1, 0, length, 2, CONTAINER)
        forms[0x90 + length] = (1, 0, length, 1, CONTAINER)
    for length in range(32):
        forms[0xA0 + length] = (1, 0, length, 0, 1)
    for step, width in enumerate((1, 2, 4)):
        forms[0xC4 + step] = forms[0xD9 + step] = (1 + width, width, 0, 0, 1)
        forms[0xC7 + step] = (2 + width, width, 0, 0, DATE)
    for first, size in enumerate((4, 8, 1, 2, 4, 8, 1, 2, 4, 8), 0xCA):
        forms[first] = (1 + size, 0, 0, 0, 1)
    for first, size in enumerate((1, 2, 4, 8, 16), 0xD4):
        forms[first] = (2 + size, 0, 0, 0, DATE)
    forms[0xDC:0xE0] = [(1 + width, width, 0, values, CONTAINER) for values in (1, 2) for width in (2, 4)]
    return forms


_FORMS: Final = _forms()


class Measure:
    """Finds where the message at the start of `data` ends, and its cost, without building anything."""

    def __init__(self) -> None:
        self.end = 0
        self.cost = 0
        # Offsets between which building is one step.
        self.steps = [0]
        self._owed = 1

    def advance(self, data: Any, *, one_step: bool = False) -> Generator[None, None, bool]:
        """Yields after each step. Returns whether it has seen the whole message. `data` may only grow."""
        # This runs for every value, so it works on locals.
        size, end, cost, owed = len(data), self.end, self.cost, self._owed
        step_ends = len(self.steps) * _STEP_COST
        while owed and end < size:
            fixed, width, length, values, price = _FORMS[first := data[end]]
            if width:
                if end + width >= size:
                    break
                length = int.from_bytes(data[end + 1 : end + 1 + width])
            if values:
                end += fixed
                owed += length * values - 1
                cost += price + MAP_ENTRY * length * (values - 1)
            elif first == _FLOAT and end + fixed < size and data[end + fixed] == _FLOAT:
                # Vectors are the largest messages of many values, so a run of floats is taken at once.
                heads = bytes(data[end : end + fixed * min(owed, _STEP_COST) : fixed])
                run = len(heads) - len(heads.lstrip(heads[:1]))
                end += fixed * run
                owed -= run
                cost += run
            else:
                end += fixed + length
                owed -= 1
                cost += price
            if cost + owed > MAX_COST:
                raise too_many_values()
            if cost > step_ends:
                step_ends += _STEP_COST
                self.steps.append(end)
                if one_step:
                    break
                yield
        self.end, self.cost, self._owed = end, cost, owed
        check_size(end)
        return not owed and end <= size


def refuse_if_costly(parts: Parts) -> None:
    """For a runner, since the host would end the connection. No part may end within a header.

    Measuring takes longer than sending, so it stops if a sample puts the whole well within the limit.
    """
    measure, size = Measure(), sum(map(len, parts))
    steps = measure.steps
    try:
        for part in parts:
            for _ in measure.advance(part):
                if len(steps) == 4 and size * 2 * _STEP_COST < (steps[3] - steps[1]) * MAX_COST * 0.9:
                    return
            measure.end -= len(part)
    except ProtocolError as error:
        raise CallFailed(
            ErrorCode.E_TOO_LARGE, f"This would be {error}. Send fewer at once, or pack them as bytes."
        ) from None
