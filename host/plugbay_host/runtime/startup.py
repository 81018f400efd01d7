"""What a starting host needs, and what it waits for."""

import asyncio
import resource
from collections.abc import Mapping
from contextlib import suppress
from typing import Final

from plugbay_host.runtime.plugin import Plugin

_RECHECK: Final = 0.05
# A runner takes five descriptors and its log one. A start takes five more, and a swap has two runners.
_FILES_PER_PLUGIN: Final = 16
_FILES_OF_THE_HOST: Final = 256


def allow_open_files(plugins: int) -> None:
    """Raise this process's soft limit, often 1,024, if so many plugins need more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _FILES_OF_THE_HOST + plugins * _FILES_PER_PLUGIN
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a ceiling below its hard limit.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def wait_for_start(plugins: Mapping[str, Plugin], install_wait: float) -> None:
    """Until each plugin serves or has failed; after `install_wait`, not those held up by an install."""

    async def started(plugin: Plugin) -> None:
        await plugin.settled()
        await plugin.queue.idle()

    waits = {asyncio.create_task(started(plugin)): plugin for plugin in plugins.values()}
    try:
        if waits:
            await asyncio.wait(waits, timeout=install_wait)
        while True:
            held_up = _held_up(plugins)
            pending = [wait for wait, plugin in waits.items() if not wait.done() and plugin.id not in held_up]
            if not pending:
                return
            await asyncio.wait(pending, timeout=_RECHECK)
    finally:
        for wait in waits:
            wait.cancel()


def _held_up(plugins: Mapping[str, Plugin]) -> set[str]:
    """The plugins that are installing packages, and all that depend on them."""
    held_up: set[str] = set()
    more = {plugin.id for plugin in plugins.values() if plugin.progress}
    while more:
        held_up |= more
        more = {
            plugin.id
            for plugin in plugins.values()
            if plugin.found.manifest and not held_up.isdisjoint(plugin.found.manifest.plugin_dependencies)
        } - held_up
    return held_up
