"""Fires a hook point: blocking handlers in turn, each seeing the last one's changes, then observers."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Final

from plugbay_host.errors import PlugbayError
from plugbay_host.routing.catalog import Catalog, Derived
from plugbay_host.routing.guards import Guards, is_guard, setting
from plugbay_host.routing.handlers import HandlerFailed, applies, call_handler, complain, fan_out
from plugbay_host.routing.hook_points import HookPoint, HookPoints
from plugbay_host.runtime.allowance import Bucket
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.trace import note_change, note_stop
from plugbay_host.store.chats import ChatRecord
from plugbay_sdk.wording import suggest
lazy from plugbay_host.runtime.generation import Generation

_ORDER: Final = {"early": 0, "normal": 1, "late": 2}
_ALARM_SECONDS: Final = 10.0

Payload = dict[str, Any]
# Given a payload, a handler's edit of it and a way to complain to that handler, returns the payload to keep.
Review = Callable[[Payload, Payload, Callable[[str], None]], Payload]


def same_types(before: Payload, edited: Payload, complain: Callable[[str], None]) -> Payload:
    """A `Review` that lets no value change its type."""
    for key, value in before.items():
        if value is not None and type(edited[key]) is not type(value):
            complain(f"returned a {type(edited[key]).__name__} as `{key}`, not a {type(value).__name__}")
            edited[key] = value
    return edited


@dataclass(frozen=True, slots=True)
class Fired:
    kwargs: dict[str, Any]
    aborted: bool = False
    # Set when it was aborted because a guard failed, and not by a handler's choice.
    failure: str | None = field(default=None, compare=False)


@dataclass(slots=True)
class _Subscribers:
    blocking: list[Component] = field(default_factory=list)
    observers: list[Component] = field(default_factory=list)


class Hooks:
    def __init__(self, catalog: Catalog, background: Background, points: HookPoints) -> None:
        self.points = points
        self.guards = Guards(catalog)
        self._alarms: dict[str, Bucket] = {}
        self._catalog = catalog
        self._background = background
        self._subscribers = Derived(catalog, self._index)
        catalog.checks.append(self._check)

    def subscribed(self) -> Collection[str]:
        """The points at which anybody listens. For the others, the caller can skip building the payload."""
        return self._subscribers.get()

    def silence(self, *prefixes: str) -> None:
        """Note that the part of the host that fires these points is switched off."""
        for name in self.points:
            if name.startswith(prefixes):
                self.points[name] = replace(self.points[name], fired=False)

    def describe(self) -> list[dict[str, Any]]:
        """Every point, with its subscribers in the order in which they run."""
        described = []
        for point in self.points.values():
            subscribers = self._subscribers.get().get(point.name, _Subscribers())
            listed = [
                {"plugin": handler.plugin_id, "handler": handler.name, "mode": mode}
                for mode, handlers in (("blocking", subscribers.blocking), ("observe", subscribers.observers))
                for handler in handlers
            ]
            described.append(asdict(point) | {"subscribers": listed})
        return described

    async def fire(
        self, name: str, kwargs: Payload, chat: ChatRecord | None = None, review: Review | None = None
    ) -> Fired:
        """Changes are merged into a copy of `kwargs`. If there are none, `kwargs` itself comes back."""
        point = self.points.get(name)
        if point is None:
            raise PlugbayError(f"There is no hook {name!r}.{self._hint(name)} Define it with define_hook().")
        subscribers = self._subscribers.get().get(name)
        if subscribers is None:
            return Fired(kwargs)
        for handler in subscribers.blocking:
            if handler.scoped and not applies(handler, kwargs, chat):
                continue
            try:
                result = await call_handler(
                    self._catalog, handler, {**kwargs, "hook_name": name}, point.timeout, blocking=True
                )
            except HandlerFailed as failure:
                if point.can_abort and is_guard(handler):
                    note_stop(handler)
                    return Fired(kwargs, aborted=True, failure=self._fail_closed(point, handler, failure))
                continue
            if type(result) is dict:
                edited = self._changed(point, handler, kwargs, result.get("modified_kwargs"))
                if review and edited is not kwargs:
                    edited = review(kwargs, edited, partial(complain, self._catalog, handler))
                if edited is not kwargs:
                    note_change(handler, kwargs, edited)
                kwargs = edited
                if self._aborts(point, handler, result.get("action")):
                    note_stop(handler)
                    return Fired(kwargs, aborted=True)
        if observers := [h for h in subscribers.observers if not h.scoped or applies(h, kwargs, chat)]:
            payload = {**kwargs, "hook_name": name}
            self._background.spawn(
                fan_out(self._catalog, self._background, observers, payload, point.timeout)
            )
        return Fired(kwargs)

    def _fail_closed(self, point: HookPoint, guard: Component, failure: HandlerFailed) -> str:
        text = (
            f"{point.name} was stopped because its guard {guard.full_name} failed. {failure}\n"
            f"To go on without the guard, run `plugbay disable {guard.plugin_id}`."
        )
        plugin = self._catalog.plugins.get(guard.plugin_id)
        if plugin and self._alarms.setdefault(plugin.id, Bucket(1 / _ALARM_SECONDS, 1)).take():
            plugin.log("error", text)
        return text

    def _changed(
        self, point: HookPoint, handler: Component, kwargs: dict[str, Any], changes: object
    ) -> dict[str, Any]:
        if changes is None:
            return kwargs
        if not isinstance(changes, dict) or not all(type(key) is str for key in changes):
            complain(self._catalog, handler, "returned modified_kwargs that is not a dict of names")
            return kwargs
        changes.pop("hook_name", None)
        merged = {**kwargs, **changes}
        if point.can_modify:
            return merged
        if merged != kwargs:
            complain(self._catalog, handler, f"tried to change {point.name}, which only reports")
        return kwargs

    def _aborts(self, point: HookPoint, handler: Component, action: object) -> bool:
        wants_to = isinstance(action, str) and action.lower() == "abort"
        if wants_to and not point.can_abort:
            complain(self._catalog, handler, f"tried to abort {point.name}, which cannot be aborted")
        return wants_to and point.can_abort

    def _index(self) -> dict[str, _Subscribers]:
        index: dict[str, _Subscribers] = {}
        handlers = [*self._catalog.of_type("HOOK_HANDLER"), *self.guards.absent()]
        place = {handler.plugin_id: position for position, handler in enumerate(handlers)}
        for handler in sorted(
            handlers, key=lambda h: (_ORDER.get(setting(h, "order"), 1), place[h.plugin_id], h.name)
        ):
            subscribers = index.setdefault(str(handler.metadata.get("hook")), _Subscribers())
            observes = setting(handler, "mode") == "observe"
            (subscribers.observers if observes else subscribers.blocking).append(handler)
        return index

    def _check(self, candidate: Generation) -> None:
        for handler in candidate.components.values():
            if handler.type != "HOOK_HANDLER":
                continue
            name = str(handler.metadata.get("hook"))
            if name not in self.points:
                candidate.warn(
                    f"The handler {handler.name!r} is for {name!r}, which is no hook here, so it never runs."
                    f"{self._hint(name)}"
                )
            elif not self.points[name].fired:
                candidate.warn(f"The handler {handler.name!r} never runs: this host does not fire {name}.")
            elif setting(handler, "error_policy") == "abort" and not self.points[name].can_abort:
                candidate.warn(f"{name} cannot be aborted, so it goes on if {handler.name!r} fails.")

    def _hint(self, name: str) -> str:
        return f" {suggest(name, self.points, '')}".rstrip()
