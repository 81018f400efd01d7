"""Calls between plugins: finds the one API that a name means, and keeps each generation's dynamic APIs."""

from collections import Counter
from typing import Any, Final

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.routing.catalog import Catalog, Derived
from plugbay_host.runtime.components import Component, parse_components
from plugbay_host.runtime.generation import IN_LIFECYCLE_METHOD, Generation
from plugbay_host.runtime.status import State

# Plugins start side by side, and one need not declare the plugin whose API it calls from `on_load`.
_START_WAIT: Final = 5.0
_MAX_OFFLINE: Final = 1000


class ApiUnavailable(PlugbayError):
    pass


class Apis:
    def __init__(self, catalog: Catalog, timeout: float) -> None:
        self._catalog = catalog
        self._timeout = timeout
        self._by_name = Derived(catalog, self._index)
        self._waiting_for_starts: Counter[str] = Counter()

    async def call(self, caller: Generation, name: str, version: str, kwargs: dict[str, Any]) -> Any:
        try:
            api = self.resolve(caller, name, version)
        except ApiUnavailable:
            await self._await_provider(caller, name, version)
            api = self.resolve(caller, name, version)
        if is_dynamic(api):
            kwargs = kwargs | {
                "__maibot_api_name__": api.name,
                "__maibot_api_full_name__": api.full_name,
                "__maibot_api_version__": api.version,
            }
        if api.plugin_id == caller.plugin_id and caller.phase in IN_LIFECYCLE_METHOD:
            return await caller.invoke(api, kwargs, self._timeout)
        return await self._catalog.plugins[api.plugin_id].invoke(*api.key, kwargs, self._timeout)

    def resolve(self, caller: Generation, name: str, version: str) -> Component:
        if not version and "@" in name:
            name, _, version = name.rpartition("@")
        matching = self.visible(caller, name, version)
        enabled = [api for api in matching if api.enabled]
        if len(enabled) == 1:
            return enabled[0]
        if enabled:
            choices = ", ".join(f"{api.full_name}@{api.version}" for api in enabled)
            raise ApiUnavailable(f"Several APIs answer to {name!r}: {choices}. Name one of these.")
        if matching:
            reason = matching[0].metadata.get("offline_reason")
            raise ApiUnavailable(reason or f"The API {matching[0].full_name} is disabled.")
        wanted = f"{name}@{version}" if version else name
        raise ApiUnavailable(f"No running plugin offers a public API {wanted!r}.")

    def visible(self, caller: Generation, name: str = "", version: str = "") -> list[Component]:
        """Other plugins' public APIs, and all those of the caller's own generation, published or not."""
        published = self._by_name.get().get(name, [])
        plugin = self._catalog.plugins.get(caller.plugin_id)
        if plugin is None or plugin.current is not caller:
            published = [api for api in published if api.plugin_id != caller.plugin_id]
            published += [api for api in _apis(caller) if name in ("", api.name, api.full_name)]
        return [
            api
            for api in published
            if (api.plugin_id == caller.plugin_id or api.metadata.get("public"))
            and (not version or api.version == version)
        ]

    def replace_dynamic(self, owner: Generation, entries: list[Any], offline_reason: str) -> tuple[int, int]:
        """Return how many dynamic APIs there now are, and how many went offline."""
        declared = [{"type": entry.get("component_type", "API"), **entry} for entry in entries]
        incoming = parse_components(owner.plugin_id, declared)
        if len(incoming) < len(entries):
            raise ApiUnavailable("Two dynamic APIs have the same name and version. Give each its own.")
        for key, api in incoming.items():
            if api.type != "API":
                raise ApiUnavailable(f"{api.name!r} is a {api.type}; only APIs can be dynamic.")
            if key in owner.components and not is_dynamic(owner.components[key]):
                raise ApiUnavailable(f"{key[1]!r} is already a static API. Use another name or version.")
            api.metadata["dynamic"] = True
        dropped = [api for api in _apis(owner) if is_dynamic(api) and api.key not in incoming]
        offlined = [api for api in dropped if api.enabled]
        for api in offlined:
            api.enabled = False
            api.metadata["offline_reason"] = offline_reason
        for api in dropped[:-_MAX_OFFLINE]:
            del owner.components[api.key]
        owner.components.update(incoming)
        self._catalog.touch()
        return len(incoming), len(offlined)

    async def _await_provider(self, caller: Generation, name: str, version: str) -> None:
        def may_yet_come() -> bool:
            return not self.visible(caller, name.partition("@")[0], version) and any(
                plugin.state is State.STARTING and not self._waiting_for_starts[plugin.id]
                for plugin in self._catalog.plugins.values()
            )

        self._waiting_for_starts[caller.plugin_id] += 1
        try:
            with anyio.move_on_after(_START_WAIT):
                while may_yet_come():
                    await self._catalog.changed()
        finally:
            self._waiting_for_starts[caller.plugin_id] -= 1

    def _index(self) -> dict[str, list[Component]]:
        """By name and by full name. The empty name has them all."""
        index: dict[str, list[Component]] = {}
        for plugin in self._catalog.plugins.values():
            for api in _apis(plugin.current) if plugin.current else ():
                for name in ("", api.name, api.full_name):
                    index.setdefault(name, []).append(api)
        return index


def is_dynamic(api: Component) -> bool:
    return bool(api.metadata.get("dynamic"))


def _apis(generation: Generation) -> list[Component]:
    return [component for component in generation.components.values() if component.type == "API"]
