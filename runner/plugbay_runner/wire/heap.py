"""Keeps freed memory while large messages come and go, and gives it back afterwards.

glibc returns a large block to the system when it is freed. Filling fresh pages takes ten times as long
as filling used ones, so each copy of each large message would pay for that. And the collector takes a
message of many values for long-lived, so each would set off a walk through all that the process has.
"""

import ctypes
import gc
import math
from functools import cache
from time import monotonic
from typing import Final

from plugbay_runner.sharing import release_free_memory

_QUIET_SECONDS: Final = 1.0
# M_MMAP_THRESHOLD and M_TRIM_THRESHOLD, at the values that glibc reaches by itself on freeing 32 MiB.
_THRESHOLDS: Final = {-3: 32 << 20, -1: 64 << 20}
# Collections of the young generations are not put off, since garbage may hold large messages.
_FULL_COLLECTIONS_RARER_BY: Final = 10

_kept_until = math.inf
# The collector's thresholds before they were raised, and since.
_collector: tuple[tuple[int, ...], tuple[int, ...]] | None = None


def keep() -> float:
    """A large message is passing. Returns when to call `release_if_quiet`."""
    global _kept_until
    _raise_thresholds()
    _space_full_collections()
    _kept_until = monotonic() + _QUIET_SECONDS
    return _kept_until


def release_if_quiet() -> float:
    """Returns when to call it again, which may be never."""
    global _kept_until
    if monotonic() >= _kept_until:
        _kept_until = math.inf
        _restore_collector()
        release_free_memory()
    return _kept_until


def _space_full_collections() -> None:
    global _collector
    if _collector is None:
        young, middle, old = usual = gc.get_threshold()
        gc.set_threshold(young, middle, old * _FULL_COLLECTIONS_RARER_BY)
        _collector = usual, gc.get_threshold()


def _restore_collector() -> None:
    global _collector
    if _collector and gc.get_threshold() == _collector[1]:  # Else the program has chosen its own meanwhile.
        gc.set_threshold(*_collector[0])
    _collector = None


@cache
def _raise_thresholds() -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in _THRESHOLDS.items():
            mallopt(option, value)
