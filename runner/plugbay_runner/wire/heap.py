"""Keeps freed memory while large messages come and go, and gives it back afterwards.

glibc returns a large block to the system when it is freed. Filling fresh pages takes ten times as long
as filling used ones, so each copy of each large message would pay for that.
"""

import ctypes
import math
from functools import cache
from time import monotonic
from typing import Final

from plugbay_runner.sharing import release_free_memory

_QUIET_SECONDS: Final = 1.0
# M_MMAP_THRESHOLD and M_TRIM_THRESHOLD, at the values that glibc reaches by itself on freeing 32 MiB.
_THRESHOLDS: Final = {-3: 32 << 20, -1: 64 << 20}

_kept_until = math.inf


def keep() -> float:
    """A large message is passing. Returns when to call `release_if_quiet`."""
    global _kept_until
    _raise_thresholds()
    _kept_until = monotonic() + _QUIET_SECONDS
    return _kept_until


def release_if_quiet() -> float:
    """Returns when to call it again, which may be never."""
    global _kept_until
    if monotonic() >= _kept_until:
        _kept_until = math.inf
        release_free_memory()
    return _kept_until


@cache
def _raise_thresholds() -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in _THRESHOLDS.items():
            mallopt(option, value)
