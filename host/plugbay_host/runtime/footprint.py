"""Measures the memory and processor time of runners and their descendants. It blocks: use a thread."""

from collections import defaultdict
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
    started: float


class Census:
    """Knows which processes belong to which runner. It looks at a process again only if that is orphaned."""

    def __init__(self) -> None:
        self._host_started = psutil.Process().create_time()
        self._known: dict[int, _Known] = {}
        self._pids: set[int] = set()
        self._families: dict[int, list[psutil.Process]] = {}

    def families(self, runners: Collection[int]) -> dict[int, list[psutil.Process]]:
        pids = set(psutil.pids())
        if pids != self._pids or self._families.keys() != set(runners):
            gone, self._pids = self._pids - pids, pids
            self._known = {
                pid: known for pid, known in self._known.items() if gone.isdisjoint((pid, known.parent))
            }
            for pid in pids - self._known.keys():
                with suppress(psutil.Error):
                    process = psutil.Process(pid)
                    self._known[pid] = _Known(process, process.ppid(), process.create_time())
            children = defaultdict(list)
            for pid, known in self._known.items():
                children[known.parent].append(pid)
            self._families = {runner: self._family(runner, children) for runner in runners}
        return self._families

    def _family(self, runner: int, children: dict[int, list[int]]) -> list[psutil.Process]:
        if runner not in self._known:
            return []
        # The runner's parent is its warden, which adopts what it orphans. One older than the host is none.
        parent = self._known[runner].parent
        has_warden = parent in self._known and self._known[parent].started > self._host_started
        family = children.pop(parent, [runner]) if has_warden else [runner]
        for pid in family:
            family += children.pop(pid, ())
        return [self._known[pid].process for pid in family]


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
