"""The operator's switches on single components. They outlast reloads and restarts, and outrank the plugin."""

from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.components import Component
from plugbay_host.store.database import Database


class Switches:
    def __init__(self, database: Database, catalog: Catalog) -> None:
        self._database = database
        self._catalog = catalog
        rows = database.read_at_start("SELECT plugin, type, key, enabled FROM switches")
        self._set = {(plugin_id, kind, key): bool(enabled) for plugin_id, kind, key, enabled in rows}
        catalog.overrides.append(self._apply)

    def is_set(self, component: Component) -> bool:
        return (component.plugin_id, *component.key) in self._set

    async def set(self, component: Component, enabled: bool) -> None:
        """Switching it back to what the plugin declares leaves it to the plugin again."""
        row = component.plugin_id, *component.key
        if enabled == bool(component.metadata.get("enabled", True)):
            await self._database.write("DELETE FROM switches WHERE (plugin, type, key) = (?, ?, ?)", row)
            self._set.pop(row, None)
        else:
            await self._database.write("REPLACE INTO switches VALUES (?, ?, ?, ?)", (*row, enabled))
            self._set[row] = enabled
        component.enabled = enabled
        self._catalog.touch()

    async def purge(self, plugin_id: str) -> None:
        await self._database.write("DELETE FROM switches WHERE plugin = ?", (plugin_id,))
        self._set = {row: enabled for row, enabled in self._set.items() if row[0] != plugin_id}

    def _apply(self) -> None:
        for (plugin_id, kind, key), enabled in self._set.items():
            plugin = self._catalog.plugins.get(plugin_id)
            if plugin and plugin.current and (component := plugin.current.components.get((kind, key))):
                component.enabled = enabled
