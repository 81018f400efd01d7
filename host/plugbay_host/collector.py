"""Keeps Python's garbage collector from looking where there is nothing to find."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

# A burst of 64 messages makes thousands of objects, all freed without the collector moments later.
_YOUNG_OBJECTS: Final = 10_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports. What they make counts as old, so that no young collection walks it afterwards."""
    collecting, modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        # Done often, this would put every collection off. And what the program froze must stay so.
        if len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()


def tune_collector() -> None:
    """For a process of our own, once it has imported. A full collection would walk all that is imported."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
