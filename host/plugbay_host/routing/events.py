"""Emits events: intercepting handlers in turn by weight, then the others in the background."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

from plugbay_host.routing.catalog import Catalog, Derived
from plugbay_host.routing.handlers import applies, call_handler, complain, fan_out, value_if_any
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.trace import note_change, note_stop
from plugbay_host.settings import Settings
from plugbay_host.store.chats import ChatRecord
from plugbay_sdk.enums import EventType
lazy from plugbay_host.runtime.generation import Generation

_TIMEOUT: Final = 30.0

# Given a handler's edit of a message and a way to complain to that handler, says whether to keep the edit.
Vetting = Callable[[object, Callable[[str], None]], bool]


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
        self._emitted = {event.value for event in EventType} - {"unknown"}
        catalog.checks.append(self._check)

    def silence(self, *event_types: str) -> None:
        """Note that the part of the host that emits these is switched off."""
        self._emitted.difference_update(event_types)

    def subscribed(self) -> Collection[str]:
        return self._handlers.get()

    async def emit(
        self,
        event_type: str,
        message: dict[str, Any] | None,
        chat: ChatRecord | None = None,
        *,
        wait: bool = False,
        vet: Vetting | None = None,
    ) -> Emitted:
        """With `wait`, return only when the handlers in the background have finished as well."""
        kwargs = {"event_type": event_type, "message": message}
        subscribed = self._handlers.get().get(event_type, ())
        handlers = [h for h in subscribed if not h.scoped or applies(h, kwargs, chat)]
        for handler in filter(_intercepts, handlers):
            result = await value_if_any(call_handler(self._catalog, handler, kwargs, _TIMEOUT, blocking=True))
            if isinstance(result, dict):
                if result.get("blocked", not result.get("continue_processing", True)):
                    note_stop(handler)
                    return Emitted(message, blocked=True)
                edit = result.get("modified_message")
                complaint = partial(complain, self._catalog, handler)
                if isinstance(edit, dict) and (vet is None or vet(edit, complaint)):
                    message = edit
                    before, kwargs = kwargs, {**kwargs, "message": message}
                    note_change(handler, before, kwargs)
        if others := [handler for handler in handlers if not _intercepts(handler)]:
            told = self._background.spawn(fan_out(self._catalog, self._background, others, kwargs, _TIMEOUT))
            if wait:
                await asyncio.wait([told])
        return Emitted(message)

    def _index(self) -> dict[str, list[Component]]:
        index: dict[str, list[Component]] = {}
        for handler in sorted(self._catalog.of_type("EVENT_HANDLER"), key=_weight, reverse=True):
            if self._settings.for_plugin(handler.plugin_id).events:
                index.setdefault(_event_type(handler), []).append(handler)
        return index

    def _check(self, candidate: Generation) -> None:
        for handler in candidate.components.values():
            if handler.type == "EVENT_HANDLER" and (event := _event_type(handler)) not in self._emitted:
                candidate.warn(f"The handler {handler.name!r} never runs: this host does not emit {event!r}.")
        for scope in sorted(candidate.subscriptions):
            candidate.warn(
                f"on_config_update is never called for {scope!r}: plugbay.toml is read only at start, "
                "so a change reaches the plugin when Plugbay restarts."
            )


def _event_type(handler: Component) -> str:
    return str(handler.metadata.get("event_type")).lower()


def _intercepts(handler: Component) -> bool:
    return bool(handler.metadata.get("intercept_message"))


def _weight(handler: Component) -> float:
    weight = handler.metadata.get("weight")
    return weight if isinstance(weight, int | float) else 0
