"""The components that are published, in the order in which they are tried."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.plugin import Plugin

_T = TypeVar("_T")


class Catalog:
    def __init__(self) -> None:
        self.plugins: dict[str, Plugin] = {}
        # Goes up whenever a plugin's state, generation or components change.
        self.revision = 0
        # Each looks at a candidate, and may warn on it or refuse it with a PlugbayError.
        self.checks: list[Callable[[Generation], None]] = []
        self.slow_checks: list[Callable[[Generation], Awaitable[None]]] = []
        # Each is told of a plugin whose state or generation has just changed.
        self.listeners: list[Callable[[Plugin], None]] = []
        # Each puts the operator's choices back on the components, whatever has changed.
        self.overrides: list[Callable[[], None]] = []
        self._next_change = asyncio.Event()
        self._by_type = Derived(self, self._index)

    def of_type(self, kind: str) -> list[Component]:
        """The enabled ones: adapters first, then by plugin id, then as declared."""
        return self._by_type.get().get(kind, [])

    async def changed(self) -> None:
        """Wait for the next change."""
        await self._next_change.wait()

    def touch(self) -> None:
        """Announce a change."""
        for override in self.overrides:
            override()
        self.revision += 1
        self._next_change.set()
        self._next_change.clear()

    async def check(self, candidate: Generation) -> None:
        for slow_check in self.slow_checks:
            await slow_check(candidate)
        for check in self.checks:
            check(candidate)

    def publish(self, plugin: Plugin) -> None:
        self.touch()
        for listener in self.listeners:
            listener(plugin)

    def _index(self) -> dict[str, list[Component]]:
        generations = [plugin.current for plugin in self.plugins.values() if plugin.current]
        generations.sort(key=lambda generation: (not generation.manifest.is_adapter, generation.plugin_id))
        by_type: dict[str, list[Component]] = {}
        for generation in generations:
            for component in generation.components.values():
                if component.enabled:
                    by_type.setdefault(component.type, []).append(component)
        return by_type


class Derived(Generic[_T]):
    """A routing table, built from the catalog when it is first needed after a change."""

    _value: _T

    def __init__(self, catalog: Catalog, build: Callable[[], _T]) -> None:
        self._catalog = catalog
        self._build = build
        self._revision = -1

    def get(self) -> _T:
        if self._revision != self._catalog.revision:
            self._value = self._build()
            self._revision = self._catalog.revision
        return self._value
