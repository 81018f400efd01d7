"""Launches a Python runner."""

from plugbay_host.runtime.kinds.start import Start
from plugbay_host.runtime.launchers import Confined, Launch, Spawner
from plugbay_runner.start import Order


async def launch(start: Start) -> Launch:
    plugin_id, environment = start.generation.plugin_id, start.generation.environment
    policy = await start.policy()
    if environment and environment.replaces:
        # A forked runner already has the host's versions of its libraries in memory.
        return Confined(Spawner(), Order(plugin_id, policy, str(environment.path)))
    return Confined(start.services.launcher, Order(plugin_id, policy))
