"""One task that looks at every runner: is its loop running, and what does it use?"""

import asyncio
from collections.abc import Mapping
from itertools import count
from typing import Final, NoReturn

from plugbay_host.runtime.footprint import Census, Footprint, offer_to_oom_killer
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_host.runtime.plugin import Plugin
from plugbay_host.settings.limits import Limits

_INTERVAL: Final = 0.5
# An idle runner is measured in one round of this many.
_IDLE_ROUNDS: Final = 10


class Watchdog:
    def __init__(self, plugins: Mapping[str, Plugin], limits: Limits) -> None:
        self._plugins = plugins
        self._interval = min(_INTERVAL, limits.blocked_warning / 2)
        self._census = Census()
        self._footprints: dict[Generation, Footprint] = {}

    async def run(self) -> NoReturn:
        rounds = count()
        while True:
            await asyncio.sleep(self._interval)
            if due := self._check_pulses(everyone=next(rounds) % _IDLE_ROUNDS == 0):
                before = {generation: self._footprints[generation].cpu_seconds for generation in due}
                await asyncio.to_thread(self._measure, due, {each: each.pids for each in self._footprints})
                for generation, cpu_seconds in before.items():
                    self._account(generation, cpu_seconds)

    def _check_pulses(self, *, everyone: bool) -> list[Generation]:
        """Returns the runners to measure."""
        due, known, self._footprints = [], self._footprints, {}
        for plugin in self._plugins.values():
            for generation in plugin.runners:
                if generation.phase is Phase.ENDED:
                    continue
                footprint = self._footprints[generation] = known.get(generation) or Footprint()
                busy = footprint.cpu_percent > 0
                # An import blocks by nature, and has a deadline of its own.
                importing = generation.phase is Phase.IMPORTING
                active = importing or generation.pulse.check(self._interval, busy=busy)
                if (generation.pids or generation.remote) and (active or everyone or generation not in known):
                    due.append(generation)
        return due

    def _measure(self, due: list[Generation], pids: dict[Generation, list[int]]) -> None:
        families = self._census.families([pid for each in pids.values() for pid in each])
        for generation in due:
            footprint = self._footprints[generation]
            if generation.remote:
                usage = generation.remote.usage
                footprint.memory = usage.memory
                footprint.cpu_seconds, footprint.cpu_percent = usage.cpu_seconds, usage.cpu_percent
                continue
            if not footprint.memory:
                for pid in pids[generation]:
                    offer_to_oom_killer(pid)
            family = [process for pid in pids[generation] for process in families[pid]]
            footprint.measure(family, generation.limits.memory_mb << 20)

    def _account(self, generation: Generation, cpu_seconds_before: float) -> None:
        footprint, meter, limit = self._footprints[generation], generation.meter, generation.limits.memory_mb
        meter.cpu_seconds += max(footprint.cpu_seconds - cpu_seconds_before, 0.0)
        if plugin := self._plugins.get(generation.plugin_id):
            living = [self._footprints[each] for each in plugin.runners if each in self._footprints]
            meter.memory = sum(each.memory for each in living) or None
            meter.cpu_percent = round(sum(each.cpu_percent for each in living), 1)
        if footprint.memory > limit << 20:
            generation.kill(
                f"used {footprint.memory >> 20} MiB of memory, over its limit of {limit} MiB "
                "(limits.memory_mb), and was stopped"
            )
