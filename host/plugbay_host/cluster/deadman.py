"""A process that holds the lifeline of a worker's runners, and lets go of it when the lease ends.

So the runners stop in time even if the worker itself is frozen. Standard library only: it is run by path.
"""

import os
import select
import struct
import time

DEADLINE = struct.Struct("d")
_POLL = 0.05


def now() -> float:
    """The same in every process. On Linux it also counts the time that the machine was suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def hold() -> None:
    """Standard input brings each new deadline, and standard output is the lifeline."""
    while data := os.read(0, DEADLINE.size):
        (deadline,) = DEADLINE.unpack(data)
        while not select.select([0], [], [], _POLL)[0]:
            if now() >= deadline:
                return


if __name__ == "__main__":
    hold()
