"""The last few minutes of each plugin's figures, for small charts."""

import time
from collections import deque
from dataclasses import dataclass
from typing import Final, NamedTuple

import anyio

from plugbay_host.runtime.plugin import Plugin

STEP_SECONDS: Final = 5.0
POINTS: Final = 36


@dataclass(frozen=True, slots=True)
class Series:
    """Oldest first, and all of one length."""

    calls_per_second: tuple[float, ...] = ()
    errors_per_second: tuple[float, ...] = ()
    # The mean over the step. None if there was no call.
    latency_ms: tuple[float | None, ...] = ()
    cpu_percent: tuple[float | None, ...] = ()
    memory_bytes: tuple[int | None, ...] = ()


class _Totals(NamedTuple):
    at: float
    calls: int
    errors: int
    seconds: float


class _Track:
    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self.points: deque[tuple[float, float, float | None, float | None, int | None]] = deque(maxlen=POINTS)
        self._last = self._totals()

    def sample(self) -> None:
        before, now = self._last, self._totals()
        self._last = now
        elapsed, calls, meter = now.at - before.at, now.calls - before.calls, self.plugin.meter
        self.points.append(
            (
                round(calls / elapsed, 2),
                round((now.errors - before.errors) / elapsed, 2),
                round(1000 * (now.seconds - before.seconds) / calls, 3) if calls else None,
                meter.cpu_percent if self.plugin.current else None,
                meter.memory if self.plugin.current else None,
            )
        )

    def _totals(self) -> _Totals:
        meter = self.plugin.meter
        return _Totals(time.monotonic(), meter.calls, meter.errors, meter.seconds)


class Charts:
    def __init__(self, plugins: dict[str, Plugin]) -> None:
        self._plugins = plugins
        self._tracks: dict[Plugin, _Track] = {}

    def of(self, plugin: Plugin) -> Series:
        track = self._tracks.get(plugin)
        return Series(*zip(*track.points, strict=True)) if track else Series()

    async def run(self, closing: anyio.Event) -> None:
        while not closing.is_set():
            self.sample()
            with anyio.move_on_after(STEP_SECONDS):
                await closing.wait()

    def sample(self) -> None:
        for track in self._tracks.values():
            track.sample()
        self._tracks = {
            plugin: self._tracks.get(plugin) or _Track(plugin) for plugin in self._plugins.values()
        }
