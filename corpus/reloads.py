"""Reloads a running plugin, soundly and then not, and compares its signs of life."""

import asyncio
import json
import os
import signal
import time
from dataclasses import dataclass
from typing import Final

import psutil

from plugbay_host import Host, ReloadFailed

_SETTLE: Final = 0.4
_PATIENCE: Final = 6.0
_PROBE_PREFIX: Final = "corpus probe:"
_MARK: Final = "broken on purpose"
# The plugin's own on_load runs first, so the candidate has taken its ports and connections when it fails.
_BREAK: Final = f'''

def create_plugin(create=create_plugin):
    plugin = create()
    on_load = plugin.on_load

    async def failing_on_load():
        await on_load()
        raise RuntimeError("{_MARK}")

    plugin.on_load = failing_on_load
    return plugin
'''


@dataclass(frozen=True)
class Life:
    ports: list[int]
    gateways: list[str]
    work: list[str]


async def signs_of_life(host: Host, plugin_id: str) -> Life:
    """Once two looks in a row agree, since start-up work comes and goes."""
    deadline, last = time.monotonic() + _PATIENCE, None
    while (life := await _look(host, plugin_id)) != last and time.monotonic() < deadline:
        last = life
        await asyncio.sleep(_SETTLE)
    return life


async def good_reload(host: Host, plugin_id: str, before: Life) -> str | None:
    """What is wrong afterwards, if anything."""
    try:
        await host.reload(plugin_id)
    except ReloadFailed as error:
        return str(error)
    return await _difference(host, plugin_id, before)


async def failed_reload(host: Host, plugin_id: str, before: Life) -> str | None:
    source = host.home.plugins / plugin_id / "plugin.py"
    sound = source.read_bytes()
    source.write_bytes(sound + _BREAK.encode())
    try:
        await host.reload(plugin_id)
    except ReloadFailed as error:
        return await _difference(host, plugin_id, before) if _MARK in str(error) else str(error)
    finally:
        source.write_bytes(sound)
    return "the broken version was published"


def ready_gateways(host: Host, plugin_id: str) -> list[str]:
    generation = host.fleet[plugin_id].current
    return sorted(host.chat.gateways._readiness_of(generation).ready) if generation else []


async def _difference(host: Host, plugin_id: str, before: Life) -> str | None:
    if (status := host.status()[plugin_id]).state != "serving":
        return f"{status.state}: {status.error}"
    deadline = time.monotonic() + _PATIENCE
    while (after := await signs_of_life(host, plugin_id)) != before:
        if time.monotonic() > deadline:
            return f"had {before}, has {after}"
    return None


async def _look(host: Host, plugin_id: str) -> Life:
    pid = host.status()[plugin_id].pid
    assert pid, f"{plugin_id} is not running"
    async with host.logs.follow(plugin_id) as entries, asyncio.timeout(30):
        os.kill(pid, signal.SIGUSR2)
        report = await anext(each["event"] async for each in entries if _PROBE_PREFIX in each["event"])
    sockets = psutil.Process(pid).net_connections()
    ports = sorted({each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN})
    return Life(ports, ready_gateways(host, plugin_id), json.loads(report.partition(_PROBE_PREFIX)[2]))
