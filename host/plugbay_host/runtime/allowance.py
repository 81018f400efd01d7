"""A plugin's limits, and what is left of those that time refills. A restart refills nothing."""

from collections.abc import Callable
from time import monotonic

from plugbay_host.settings.limits import Limits


class Bucket:
    """Holds up to `capacity` tokens, and gains `rate` a second."""

    __slots__ = ("_capacity", "_clock", "_counted", "_rate", "_tokens")

    def __init__(self, rate: float, capacity: float, clock: Callable[[], float] = monotonic) -> None:
        self._rate = rate
        self._capacity = self._tokens = capacity
        self._clock = clock
        self._counted = clock()

    def take(self, tokens: float = 1) -> bool:
        """Take them if they are there."""
        if self.borrow(tokens):
            self._tokens += tokens
            return False
        return True

    def borrow(self, tokens: float = 1) -> float:
        """Take them in any case. Returns the seconds until the debt is paid."""
        now = self._clock()
        there = self._tokens + (now - self._counted) * self._rate
        self._counted = now
        self._tokens = left = (there if there < self._capacity else self._capacity) - tokens
        if left >= 0:
            return 0.0
        return -left / self._rate if self._rate else float("inf")

    def fill(self) -> None:
        self._tokens = self._capacity


class Allowance:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.capability_calls = Bucket(limits.capability_rate, limits.capability_rate)
        self.proactive_messages = Bucket(limits.proactive_per_hour / 3600, limits.proactive_per_hour)
