"""Emits events: intercepting handlers in turn by weight, then the others in the background."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Final

from plugbay_host.routing.catalog import Catalog, Derived
from plugbay_host.routing.handlers import HandlerFailed, applies, call_handler
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.components import Component
from plugbay_host.settings import Settings

_TIMEOUT: Final = 30.0


@dataclass(frozen=True, slots=True)
class Emitted:
    """`message` is the very object that was given, unless a handler replaced it."""

    message: dict[str, Any] | None
    blocked: bool = False


class Events:
    def __init__(self, catalog: Catalog, background: Background, settings: Settings) -> None:
        self._catalog = catalog
        self._background = background
        self._settings = settings
        self._handlers = Derived(catalog, self._index)

    def wanted(self, event_type: str) -> bool:
        return event_type in self._handlers.get()

    async def emit(self, event_type: str, message: dict[str, Any] | None, *, wait: bool = False) -> Emitted:
        """With `wait`, return only when the handlers in the background have finished as well."""
        kwargs = {"event_type": event_type, "message": message}
        handlers = [h for h in self._handlers.get().get(event_type, ()) if not h.scoped or applies(h, kwargs)]
        for handler in filter(_intercepts, handlers):
            result = await self._call(handler, kwargs)
            if isinstance(result, dict):
                if result.get("blocked", not result.get("continue_processing", True)):
                    return Emitted(message, blocked=True)
                if isinstance(result.get("modified_message"), dict):
                    message = result["modified_message"]
                    kwargs = {**kwargs, "message": message}
        others = [self._background.spawn(self._call(h, kwargs)) for h in handlers if not _intercepts(h)]
        if wait and others:
            await asyncio.wait(others)
        return Emitted(message)

    async def _call(self, handler: Component, kwargs: dict[str, Any]) -> Any:
        with suppress(HandlerFailed):
            return await call_handler(self._catalog, handler, kwargs, _TIMEOUT)

    def _index(self) -> dict[str, list[Component]]:
        index: dict[str, list[Component]] = {}
        for handler in sorted(self._catalog.of_type("EVENT_HANDLER"), key=_weight, reverse=True):
            if self._settings.for_plugin(handler.plugin_id).events:
                index.setdefault(str(handler.metadata.get("event_type")).lower(), []).append(handler)
        return index


def _intercepts(handler: Component) -> bool:
    return bool(handler.metadata.get("intercept_message"))


def _weight(handler: Component) -> float:
    weight = handler.metadata.get("weight")
    return weight if isinstance(weight, int | float) else 0
