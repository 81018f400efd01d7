"""The runner of a plugin that is only data. It has no process, and no components of its own."""

from plugbay_host.runtime.kinds.in_host import InHostRunner
from plugbay_host.runtime.kinds.start import Start


async def launch(start: Start) -> InHostRunner:
    return InHostRunner(start)
