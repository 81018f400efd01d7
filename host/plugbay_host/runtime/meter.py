"""What one plugin has done and used since the host started, across all its generations."""

from bisect import bisect_left
from itertools import accumulate
from math import inf
from typing import Final

# The upper bounds of the latency histogram, in seconds.
BOUNDS: Final = (
    *(0.000025, 0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05),
    *(0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, inf),
)


class Meter:
    __slots__ = ("_counts", "capability_calls", "cpu_percent", "cpu_seconds", "errors", "memory", "seconds")

    def __init__(self) -> None:
        # Of the finished calls into the plugin: those that failed, and the time that all took.
        self.errors = 0
        self.seconds = 0.0
        self.capability_calls = 0
        # Of its runners and their children, as last sampled. Memory is in bytes; 100% is one core.
        self.memory: int | None = None
        self.cpu_percent: float | None = None
        self.cpu_seconds = 0.0
        self._counts = [0] * len(BOUNDS)

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds

    @property
    def calls(self) -> int:
        return sum(self._counts)

    def histogram(self) -> list[tuple[float, int]]:
        """Each bound, with the number of calls that took no longer."""
        return list(zip(BOUNDS, accumulate(self._counts), strict=True))

    def latency_ms(self, quantile: float) -> float | None:
        """Estimated within its bucket. None before the first call."""
        rank, floor = quantile * self.calls, 0.0
        for bound, count in zip(BOUNDS, self._counts, strict=True):
            if count and rank <= count:
                return round(1000 * (floor if bound == inf else floor + (bound - floor) * rank / count), 3)
            rank, floor = rank - count, bound
        return None
