"""Has each plugin's `@Service`s run in the generation that serves, and in no other."""

import asyncio
from contextlib import suppress
from typing import Final, NamedTuple

from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_runner.services import STOP_GRACE
from plugbay_sdk.errors import CallFailed

_TIMEOUT: Final = STOP_GRACE + 2
# Between requests, so that a retiring generation is seen to have no calls, and is ended.
_RETRY_SECONDS: Final = 0.25


class _Assignment(NamedTuple):
    generation: Generation
    # Each service's name, and its method's.
    handlers: dict[str, str]


class ServiceKeeper:
    def __init__(self, catalog: Catalog, background: Background) -> None:
        self._catalog = catalog
        self._background = background
        self._assigned: dict[str, _Assignment] = {}
        self._moving: set[str] = set()

    async def follow_catalog(self) -> None:
        while True:
            concerned = {service.plugin_id for service in self._catalog.of_type("SERVICE")}
            for plugin_id in (concerned | self._assigned.keys()) - self._moving:
                if self._wanted(plugin_id) != self._assigned.get(plugin_id):
                    self._moving.add(plugin_id)
                    self._background.spawn(self._move(plugin_id))
            await self._catalog.changed()

    def _wanted(self, plugin_id: str) -> _Assignment | None:
        plugin = self._catalog.plugins.get(plugin_id)
        if plugin is None or plugin.current is None:
            return None
        components = plugin.current.components.values()
        handlers = {each.name: each.handler for each in components if each.type == "SERVICE" and each.enabled}
        return _Assignment(plugin.current, handlers) if handlers else None

    async def _move(self, plugin_id: str) -> None:
        try:
            while (wanted := self._wanted(plugin_id)) != (assigned := self._assigned.get(plugin_id)):
                if assigned and not (wanted and wanted.generation is assigned.generation):
                    await _withdraw(assigned.generation)
                    del self._assigned[plugin_id]
                elif wanted:
                    self._assigned[plugin_id] = wanted
                    await _run_only(*wanted)
        finally:
            self._moving.discard(plugin_id)


async def _withdraw(generation: Generation) -> None:
    """Return once its services have ended, or its process has."""
    while generation.phase is not Phase.ENDED:
        if await _run_only(generation, {}):
            return
        if generation.phase is not Phase.ENDED:  # type: ignore[comparison-overlap]
            await asyncio.sleep(_RETRY_SECONDS)
    await generation.end()


async def _run_only(generation: Generation, handlers: dict[str, str]) -> bool:
    with suppress(CallFailed):
        return await generation.request("services", [handlers], _TIMEOUT, "change of services") is True
    return False
