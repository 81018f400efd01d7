"""How often a plugin may crash before the host stops restarting it."""

from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Final

MAX_CRASHES: Final = 5
WINDOW: Final = 60.0
_FIRST_BACK_OFF: Final = 0.05


class CrashBudget:
    """Only time refills it. A plugin that boots well and then crashes earns nothing by booting."""

    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        self._crashes: deque[float] = deque(maxlen=MAX_CRASHES + 1)

    def spend(self) -> float | None:
        """Count a crash. Return the seconds to wait before a restart, or None to give up."""
        now = self._clock()
        self._crashes.append(now)
        earlier = sum(now - crash < WINDOW for crash in self._crashes) - 1
        if earlier >= MAX_CRASHES:
            return None
        return _FIRST_BACK_OFF * 2.0 ** (earlier - 1) if earlier else 0.0
