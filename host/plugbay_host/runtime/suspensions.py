"""Sets aside the handlers that keep timing out, since every message waits for them."""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Final

from plugbay_host.settings.limits import Limits

_LONGEST: Final = 16


@dataclass(slots=True)
class _Record:
    timeouts: int = 0
    seconds: float = 0.0
    until: float = 0.0


class Suspensions:
    """One plugin's, by handler name. They outlast a restart, which mends nothing, but not a reload."""

    def __init__(self, limits: Limits, clock: Callable[[], float] = monotonic) -> None:
        # Empty while all is well, which is all that a call has to check.
        self.records: dict[str, _Record] = {}
        self._limits = limits
        self._clock = clock

    def admits(self, name: str) -> bool:
        """When a suspension is over one call is let through, and the next, twice as long, starts at once."""
        record = self.records.get(name)
        if record is None or not record.seconds:
            return True
        if self._clock() < record.until:
            return False
        self._suspend(record, min(2 * record.seconds, _LONGEST * self._limits.handler_suspension))
        return True

    def timed_out(self, name: str) -> bool:
        """Returns whether this suspends it."""
        record = self.records.setdefault(name, _Record())
        record.timeouts += 1
        if suspends := record.timeouts == self._limits.handler_timeouts:
            self._suspend(record, self._limits.handler_suspension)
        return suspends

    def answered(self, name: str) -> bool:
        """Returns whether this ends a suspension."""
        return bool(self.records.pop(name, _Record()).seconds)

    def describe(self, name: str) -> str:
        record = self.records[name]
        return (
            f"The handler {name!r} is suspended after {record.timeouts} timeouts in a row. "
            f"It is tried again in {max(record.until - self._clock(), 0):.0f} s, or after a reload."
        )

    def warnings(self) -> list[str]:
        return [self.describe(name) for name, record in self.records.items() if record.seconds]

    def _suspend(self, record: _Record, seconds: float) -> None:
        record.seconds, record.until = seconds, self._clock() + seconds
