"""Remembers the hook handlers with the abort policy, so that they fail closed while their plugin is down."""

import json

from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.components import Component, parse_components
from plugbay_host.runtime.status import State
from plugbay_host.store.database import Database
lazy from plugbay_host.runtime.plugin import Plugin


def is_guard(handler: Component) -> bool:
    return setting(handler, "error_policy") == "abort" and setting(handler, "mode") != "observe"


def setting(handler: Component, key: str) -> str:
    return str(handler.metadata.get(key)).lower()


class Guards:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._database: Database | None = None
        self._stored: dict[str, str] = {}
        self._on_duty: dict[str, list[Component]] = {}
        catalog.listeners.append(self._follow)

    def keep_in(self, database: Database) -> None:
        """So that a restart of the host does not open what a failed guard had closed."""
        self._database = database
        self._stored = dict(database.read_at_start("SELECT plugin_id, handlers FROM guards"))

    def absent(self) -> list[Component]:
        """The guards of the plugins that should be running, and are not."""
        return [
            guard
            for plugin_id, guards in self._on_duty.items()
            if (plugin := self._catalog.plugins.get(plugin_id)) and not plugin.current
            for guard in guards
        ]

    async def purge(self, plugin_id: str) -> None:
        if self._stored.pop(plugin_id, None) and self._database:
            self._database.defer("DELETE FROM guards WHERE plugin_id = ?", (plugin_id,))

    def _follow(self, plugin: Plugin) -> None:
        if plugin.current:
            handlers = (each for each in plugin.current.components.values() if each.type == "HOOK_HANDLER")
            self._on_duty[plugin.id] = guards = [each for each in handlers if each.enabled and is_guard(each)]
            self._store(plugin.id, json.dumps(list(map(_declaration, guards))))
        elif plugin.state is State.FAILED:
            stored = json.loads(self._stored.get(plugin.id, "[]"))
            self._on_duty[plugin.id] = list(parse_components(plugin.id, stored).values())
        elif plugin.state is not State.STARTING:
            self._on_duty.pop(plugin.id, None)
        guarded = sorted({str(guard.metadata.get("hook")) for guard in self._on_duty.get(plugin.id, ())})
        plugin.alarm = None
        if guarded and not plugin.current:
            plugin.alarm = (
                f"It guards {', '.join(guarded)}, so everything there is stopped until it serves again. "
                f"To go on without it, run `plugbay disable {plugin.id}`."
            )

    def _store(self, plugin_id: str, handlers: str) -> None:
        if self._stored.get(plugin_id, "[]") != handlers:
            self._stored[plugin_id] = handlers
            if self._database:
                self._database.defer("INSERT OR REPLACE INTO guards VALUES (?, ?)", (plugin_id, handlers))


def _declaration(guard: Component) -> dict[str, object]:
    return {
        "name": guard.name,
        "type": guard.type,
        "metadata": {key: str(guard.metadata.get(key)) for key in ("hook", "order", "error_policy")},
        "chat_scope": guard.chat_scope,
        "allowed_session": sorted(guard.allowed_sessions),
    }
