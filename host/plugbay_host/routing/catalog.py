"""The components that are published, in the order in which they are tried."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from itertools import chain

from plugbay_host.runtime.components import Component
lazy from plugbay_host.runtime.generation import Generation
lazy from plugbay_host.runtime.plugin import Plugin

# Whether it is no adapter, and its id.
_Rank = tuple[bool, str]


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
        # By type, then by the plugin's rank. A change to one plugin leaves the others' parts alone.
        self._parts: defaultdict[str, dict[_Rank, list[Component]]] = defaultdict(dict)
        self._joined: dict[str, list[Component]] = {}
        self._changed_plugins: set[str] = set()

    def of_type(self, kind: str) -> list[Component]:
        """The enabled ones: adapters first, then by plugin id, then as declared."""
        while self._changed_plugins:
            self._index(self._changed_plugins.pop())
        if kind not in self._joined:
            parts = self._parts[kind]
            self._joined[kind] = list(chain.from_iterable(map(parts.__getitem__, sorted(parts))))
        return self._joined[kind]

    async def changed(self) -> None:
        """Wait for the next change."""
        await self._next_change.wait()

    def touch(self) -> None:
        """Announce a change to any plugin's components."""
        self._parts.clear()
        self._joined.clear()
        self._announce(self.plugins)

    async def check(self, candidate: Generation) -> None:
        for slow_check in self.slow_checks:
            await slow_check(candidate)
        for check in self.checks:
            check(candidate)

    def publish(self, plugin: Plugin) -> None:
        self._announce([plugin.id])
        for listener in self.listeners:
            listener(plugin)

    def _announce(self, plugin_ids: Iterable[str]) -> None:
        for override in self.overrides:
            override()
        self._changed_plugins.update(plugin_ids)
        self.revision += 1
        self._next_change.set()
        self._next_change.clear()

    def _index(self, plugin_id: str) -> None:
        for kind, parts in self._parts.items():
            if parts.pop((False, plugin_id), None) or parts.pop((True, plugin_id), None):
                self._joined.pop(kind, None)
        if (plugin := self.plugins.get(plugin_id)) and (generation := plugin.current):
            rank = not generation.manifest.is_adapter, plugin_id
            for component in generation.components.values():
                if component.enabled:
                    self._parts[component.type].setdefault(rank, []).append(component)
                    self._joined.pop(component.type, None)


class Derived[T]:
    """A routing table, built from the catalog when it is first needed after a change."""

    _value: T

    def __init__(self, catalog: Catalog, build: Callable[[], T]) -> None:
        self._catalog = catalog
        self._build = build
        self._revision = -1

    def get(self) -> T:
        if self._revision != self._catalog.revision:
            self._value = self._build()
            self._revision = self._catalog.revision
        return self._value
