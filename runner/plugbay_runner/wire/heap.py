"""Keeps freed memory while large messages come and go, and gives it back afterwards.

glibc returns a large block to the system when it is freed. Filling fresh pages takes ten times as long
as filling used ones, so each copy of each large message would pay for that. And the collector takes a
message of many values for long-lived, so each would set off a walk through all that the process has.
"""

import ctypes
import gc
import math
import os
from functools import cache
from time import monotonic
from typing import Final

from plugbay_runner.sharing import release_free_memory

_QUIET_SECONDS: Final = 1.0
# M_MMAP_THRESHOLD and M_TRIM_THRESHOLD, at the values that glibc reaches by itself on freeing 32 MiB.
_THRESHOLDS: Final = {-3: 32 << 20, -1: 64 << 20}
# The younger collections between two full ones. They are not put off, since garbage may hold large messages.
_FULL_COLLECTION_SPACING: Final = 100

_kept_until = math.inf
_usual_spacing: int | None = None


def keep() -> float:
    """A large message is passing. Returns when to call `release_if_quiet`."""
    global _kept_until, _usual_spacing
    _raise_thresholds()
    young, middle, spacing = gc.get_threshold()
    if spacing < _FULL_COLLECTION_SPACING:
        _usual_spacing = spacing
        gc.set_threshold(young, middle, _FULL_COLLECTION_SPACING)
    _kept_until = monotonic() + _QUIET_SECONDS
    return _kept_until


def release_if_quiet() -> float:
    """Returns when to call it again, which may be never."""
    global _kept_until
    if monotonic() >= _kept_until:
        _kept_until = math.inf
        restore_collector()
        release_free_memory()
    return _kept_until


def restore_collector() -> None:
    """Unless the program has chosen a spacing of its own meanwhile."""
    global _usual_spacing
    young, middle, spacing = gc.get_threshold()
    if _usual_spacing is not None and spacing == _FULL_COLLECTION_SPACING:
        gc.set_threshold(young, middle, _usual_spacing)
    _usual_spacing = None


os.register_at_fork(after_in_child=restore_collector)


@cache
def _raise_thresholds() -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in _THRESHOLDS.items():
            mallopt(option, value)
