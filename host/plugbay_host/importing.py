"""Importing makes no garbage, yet a fifth of its time would go on looking for some."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """What is made meanwhile counts as old, so that the young collections do not walk it afterwards."""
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
