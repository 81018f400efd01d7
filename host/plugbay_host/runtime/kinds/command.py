"""Launches the command that a manifest names."""

from plugbay_host.runtime.kinds.programs import Programs
from plugbay_host.runtime.kinds.start import Start
from plugbay_host.runtime.launchers import Launch


async def launch(start: Start) -> Launch:
    programs = await Programs.of(start)
    return programs.confined(start.generation.manifest.specs["command"])
