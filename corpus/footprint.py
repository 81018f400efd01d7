"""How long one host with many real plugins takes to start and to reload each, and its memory."""

import json
import os
import shutil
import sys
from pathlib import Path
from statistics import median
from typing import Any, Final

import anyio
from onebot import DEFAULT_PORT, OneBot
from shelf import Shelf, configure
from tomlkit.exceptions import ParseError

from plugbay_host import Host
from plugbay_host.home import Home

_RUNS: Final = 5
_STOPWATCH: Final = Path(__file__).with_name("stopwatch.py")


async def measure(shelf: Shelf, candidates: list[str], count: int, home: Home) -> list[str]:
    """The lines of the report."""
    async with OneBot(DEFAULT_PORT):
        # Every other one first, so that a prolific author's plugins do not make up the sample.
        await _fill(shelf, candidates[::2] + candidates[1::2], count, home)
        runs = [await _timed_run(home) for _ in range(_RUNS)]
    reloads = {name: median(run["reloads"][name] for run in runs) * 1000 for name in runs[0]["reloads"]}
    starts = [run["start"] for run in runs]
    return [
        *(f"{took:6.0f} ms to reload {name}" for name, took in reloads.items()),
        f"\n{len(reloads)} plugins on Python {sys.version.split()[0]}, medians of {_RUNS} runs, "
        f"load average {os.getloadavg()[0]:.1f}",
        f"Start, imports included: {median(starts):.2f} s ({min(starts):.2f} to {max(starts):.2f})",
        f"Reload of one plugin: {median(reloads.values()):.0f} ms, at most {max(reloads.values()):.0f} ms",
        f"Total PSS: {median(run['pss'] for run in runs) / 2**20:.0f} MiB",
    ]


async def _fill(shelf: Shelf, candidates: list[str], count: int, home: Home) -> None:
    """Add plugins until `count` serve, or more if the last one needs others. None stays that does not."""
    waiting, serving = (name for name in candidates if not shelf[name].error), 0
    while serving < count:
        while len(list(home.plugins.glob("*/plugin.py"))) < count:
            if (name := next(waiting, None)) is None:
                raise ValueError(f"Fewer than {count} of these plugins serve.")
            folder = shelf.copy_to(home, name)
            try:
                configure(folder)
            except ParseError:
                shutil.rmtree(folder)
        async with Host(home.root, watch=False) as host:
            statuses = host.status()
        idle = [name for name, status in statuses.items() if status.state != "serving"]
        for name in idle:
            shutil.rmtree(home.plugins / name)
        serving = len(statuses) - len(idle)


async def _timed_run(home: Home) -> Any:
    done = await anyio.run_process([sys.executable, _STOPWATCH, home.root], stderr=None)
    return json.loads(done.stdout)
