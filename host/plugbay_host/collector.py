"""Keeps Python's garbage collector from looking where there is nothing to find."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

# A burst of 64 messages makes thousands of objects, all freed without the collector moments later.
_YOUNG_OBJECTS: Final = 10_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports. What they make counts as old, so that no young collection walks it afterwards."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # Otherwise the program has frozen objects that must stay so.
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()


def tune_collector() -> None:
    """For a process of our own, once it has started. A full collection would walk all that is imported."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
