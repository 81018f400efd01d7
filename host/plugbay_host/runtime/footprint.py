"""Measures the memory and processor time of runners and their descendants. It blocks: use a thread."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Final, NamedTuple

import psutil

# The share of each page is slow to add up, so it is kept while the cheap resident size stays this near.
_STEADY_BYTES: Final = 1 << 20
_STEADY_SECONDS: Final = 60.0


class _Known(NamedTuple):
    process: psutil.Process
    parent: int
    session: int


class Census:
    """Knows which processes descend from which runner. It looks at each process once."""

    def __init__(self) -> None:
        self._known: dict[int, _Known] = {}
        self._pids: set[int] = set()
        self._families: dict[int, list[psutil.Process]] = {}

    def families(self, runners: Collection[int]) -> dict[int, list[psutil.Process]]:
        pids = set(psutil.pids())
        if pids != self._pids or self._families.keys() != set(runners):
            self._known = {pid: known for pid, known in self._known.items() if pid in pids}
            for pid in pids - self._pids:
                with suppress(psutil.Error, OSError):
                    process = psutil.Process(pid)
                    self._known[pid] = _Known(process, process.ppid(), os.getsid(pid))
            self._pids = pids
            self._families = {runner: [] for runner in runners}
            for pid, known in self._known.items():
                if runner := self._runner_of(pid):
                    self._families[runner].append(known.process)
        return self._families

    def _runner_of(self, pid: int) -> int | None:
        """An orphan has lost its parent, but keeps its session."""
        for _ in self._known:  # A reused pid could close a circle.
            if pid in self._families:
                return pid
            if (known := self._known.get(pid)) is None:
                break
            pid = known.session if known.session in self._families else known.parent
        return None


@dataclass(slots=True)
class Footprint:
    """Of one runner and its descendants."""

    memory: int = 0
    cpu_seconds: float = 0.0
    cpu_percent: float = 0.0
    _resident: int = 0
    _measured: float = 0.0
    _weighed: float = float("-inf")

    def measure(self, family: list[psutil.Process], limit: int) -> None:
        now, seconds, resident = monotonic(), 0.0, 0
        for process in family:
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
        # It falls when a child ends that nobody waits for.
        used = max(seconds - self.cpu_seconds, 0.0)
        self.cpu_percent = 100 * used / (now - self._measured) if self._measured else 0.0
        self.cpu_seconds, self._measured = seconds, now
        stale = now - self._weighed > _STEADY_SECONDS
        if not (used or stale or len(family) > 1):
            return
        for process in family:
            with suppress(psutil.Error):
                resident += process.memory_info().rss
        if stale or resident > limit or abs(resident - self._resident) > _STEADY_BYTES:
            self.memory = sum(map(_share_of_memory, family))
            self._resident, self._weighed = resident, now


def _share_of_memory(process: psutil.Process) -> int:
    """A page that several processes share counts in part for each."""
    with suppress(psutil.Error):
        with suppress(psutil.AccessDenied, AttributeError):  # It hides its maps, or this is not Linux.
            full = process.memory_full_info()
            return int(full.pss + full.swap)
        return process.memory_info().rss
    return 0


def offer_to_oom_killer(pid: int) -> None:
    """If the machine runs out of memory between two samples, Linux ends a runner rather than the host."""
    with suppress(OSError):
        Path(f"/proc/{pid}/oom_score_adj").write_text("500")
