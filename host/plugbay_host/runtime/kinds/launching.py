"""From a generation's kinds to its runner."""

import asyncio
from pkgutil import resolve_name

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.kinds import KINDS
from plugbay_host.plugins.kinds.mcp import MCP
from plugbay_host.plugins.manifest import PYTHON
from plugbay_host.runtime.kinds.in_host import InHostRunner
from plugbay_host.runtime.kinds.mediator import Mediator
from plugbay_host.runtime.kinds.schema_config import SchemaConfig
from plugbay_host.runtime.kinds.start import KindLauncher, Start
from plugbay_host.runtime.launchers import Launch


async def launch_of(start: Start) -> Launch:
    generation, services = start.generation, start.services
    first, *others = generation.manifest.kinds
    placement = services.placement_of(generation.manifest)
    if placement and MCP in others and any(each.command for each in generation.manifest.specs[MCP].values()):
        raise PlugbayError(
            "its MCP server would run on the host, away from its code and its files. "
            "Give the server only a `url`, or remove the plugin's `worker` from plugbay.toml"
        )
    runner = await _prepared(placement.launch if placement else await _launcher(first), start)
    beside = []
    for kind in others:
        companion = await _prepared(await _launcher(kind), start)
        assert isinstance(companion, InHostRunner), f"The kind {kind} cannot serve beside code."
        beside.append(companion)
    if beside or first != PYTHON:
        config = None if first == PYTHON else SchemaConfig(generation.snapshot, services.schemas)
        generation.send = Mediator(generation.peer, beside, config).request
    return runner


async def _launcher(kind: str) -> KindLauncher:
    name = KINDS[kind].launcher
    # The other kinds' libraries are slow to import.
    found: KindLauncher = (
        resolve_name(name) if kind == PYTHON else await asyncio.to_thread(resolve_name, name)
    )
    return found


async def _prepared(launcher: KindLauncher, start: Start) -> Launch:
    launch = await launcher(start)
    if isinstance(launch, InHostRunner):
        start.generation.resources.push_async_callback(launch.close)
    return launch
