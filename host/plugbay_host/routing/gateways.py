"""Which gateway is ready on which route, and the call that hands it a message.

An account is held by a plugin, until that is disabled or removed. Readiness is held by one load of
one generation, so that a generation on its way out cannot take its successor offline.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Final
from weakref import WeakKeyDictionary

from plugbay_host.errors import PlugbayError
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_host.runtime.plugin import Plugin
from plugbay_host.runtime.status import State
from plugbay_host.settings import Settings
from plugbay_host.store.history import Message
from plugbay_host.store.routes import Route, RouteHolders
from plugbay_sdk.errors import CallFailed, ErrorCode

GATEWAY: Final = "MESSAGE_GATEWAY"
LOCAL_ROUTE: Final = Route("local", "bot")

_OUTCOME_UNKNOWN: Final = (ErrorCode.E_DISCONNECTED, ErrorCode.E_TIMEOUT)


class SendFailed(PlugbayError):
    """A message was not sent, or may not have been. The host never sends it again."""


@dataclass(slots=True)
class _Readiness:
    """What a generation has reported since its `on_load` last began."""

    on_load_call: int | None
    since: float = field(default_factory=monotonic)
    ready: dict[str, Route] = field(default_factory=dict)
    has_served: set[Route] = field(default_factory=set)


class Gateways:
    def __init__(self, catalog: Catalog, holders: RouteHolders, settings: Settings) -> None:
        self._catalog = catalog
        self._holders = holders
        self._settings = settings
        self._readiness: WeakKeyDictionary[Generation, _Readiness] = WeakKeyDictionary()
        self._changed = asyncio.Event()
        catalog.listeners.append(lambda _: self._wake())

    # What gateways report

    def report_ready(self, caller: Generation, name: str, reported: Route) -> Route:
        """Returns the route: each reported value, or else the declared one."""
        gateway = _gateway_named(caller, name)
        platform, account_id, scope = (
            (value or "").strip() or str(gateway.metadata.get(key) or "").strip() or None
            for key, value in reported.as_dict().items()
        )
        if not platform:
            raise CallFailed(
                ErrorCode.E_BAD_PAYLOAD,
                f"Gateway {gateway.name!r} names no platform. Pass `platform`, here or to its decorator.",
            )
        route = Route(platform.lower(), account_id, scope)
        self.claim(route, caller.plugin_id)
        readiness = self._readiness_of(caller)
        readiness.ready[gateway.name] = route
        if _sends(gateway):
            readiness.has_served.add(route)
        self._wake()
        return route

    def report_not_ready(self, caller: Generation, name: str) -> None:
        self._readiness_of(caller).ready.pop(_gateway_named(caller, name).name, None)

    def ready_on(self, generation: Generation, name: str) -> Route | None:
        return self._readiness_of(generation).ready.get(name)

    def receiving(self, caller: Generation, name: str) -> tuple[Component, Route]:
        """The gateway and its route, if it may hand in messages now."""
        gateway = _gateway_named(caller, name)
        route = self._readiness_of(caller).ready.get(gateway.name)
        if gateway.metadata.get("route_type") == "send":
            problem = 'only sends. Declare it "receive" or "duplex"'
        elif not gateway.enabled:
            problem = "is disabled"
        elif route is None:
            problem = "is not ready. Call ctx.gateway.update_state(..., ready=True) first"
        else:
            return gateway, route
        raise CallFailed(ErrorCode.E_METHOD_NOT_ALLOWED, f"Gateway {gateway.name!r} {problem}.")

    def claim(self, route: Route, plugin_id: str) -> None:
        """Make the plugin the holder of a route, unless the account is another's."""
        if self._holders.get(route) == plugin_id:
            return
        if route.platform == LOCAL_ROUTE.platform:
            raise CallFailed(
                ErrorCode.E_METHOD_NOT_ALLOWED, "The platform 'local' is the operator's. Choose another name."
            )
        for held, holder in self._holders.items():
            if holder != plugin_id and _same_account(held, route) and self._has_gateway(holder):
                if route.account_id is None:
                    return  # It names no account yet: its messages will.
                raise CallFailed(
                    ErrorCode.E_METHOD_NOT_ALLOWED,
                    f"The account {held} belongs to the gateway of {holder}. Disable that plugin first.",
                )
        self._holders.set(route, plugin_id)

    async def purge(self, plugin_id: str) -> None:
        self._holders.purge(plugin_id)

    # Sending

    def known_routes(self, platform: str) -> list[Route]:
        """The bot's accounts on a platform: those that are ready now, or else those of running plugins."""
        if platform == LOCAL_ROUTE.platform:
            return [LOCAL_ROUTE]
        held = {
            route: plugin
            for route, holder in self._holders.items()
            if route.platform == platform and route.account_id and (plugin := self._running(holder))
        }
        ready = [
            route for route, plugin in held.items() if plugin.current and self._sender(plugin.current, route)
        ]
        return ready or list(held)

    def holders(self, route: Route) -> Iterator[Plugin]:
        """The running plugins whose gateways serve a route, most specific first."""
        for candidate in route.fallbacks():
            if (holder := self._holders.get(candidate)) and (plugin := self._running(holder)):
                yield plugin

    async def deliver(self, route: Route, message: Message, admits: Callable[[str], bool]) -> str | None:
        """Hand a message to one gateway, once. Returns the platform's id for it, if it gives one.

        `admits` says whether that gateway's plugin may carry it.
        """
        limits = self._settings.runtime
        generation, gateway = await self._admit(route)
        while gateway is None:
            await self._await_reconnection(generation, route)
            generation, gateway = await self._admit(route)
        if not admits(generation.plugin_id):
            raise SendFailed(f"The operator's allow and deny lists for {generation.plugin_id} bar this chat.")
        kwargs = {"message": message, "route": route.as_dict(), "metadata": {"show_log": False}}
        try:
            result = await generation.invoke(gateway, kwargs, limits.call_timeout)
        except CallFailed as error:
            if error.code in _OUTCOME_UNKNOWN:
                raise SendFailed(
                    f"It is unknown whether the message was delivered. {error.message}"
                ) from None
            raise SendFailed(f"Gateway {gateway.full_name} failed: {error.message}") from None
        return _platform_id(result, gateway)

    async def _await_reconnection(self, generation: Generation, route: Route) -> None:
        """Return when it is worth looking again, until `gateway_wait` after a swap. Then raise."""
        readiness = self._readiness_of(generation)
        patience = readiness.since + self._settings.runtime.gateway_wait - monotonic()
        reconnecting = patience > 0 and readiness.has_served.isdisjoint(route.fallbacks())
        # In any other phase the send comes from a lifecycle method, which would wait for itself.
        if not reconnecting or generation.phase is not Phase.LOADED:
            raise SendFailed(
                f"The gateway of {generation.plugin_id} for {route} is not ready. Check its connection."
            )
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._changed.wait()

    async def _admit(self, route: Route) -> tuple[Generation, Component | None]:
        """After any swap, the first generation with a gateway for sending, and that if it is ready."""
        for plugin in self.holders(route):
            try:
                generation = await plugin.admit()
            except CallFailed:
                continue
            gateway = self._sender(generation, route)
            if gateway or any(map(_sends, _gateways_of(generation))):
                return generation, gateway
        raise SendFailed(f"No gateway sends to {route}. Enable and connect one.")

    def _sender(self, generation: Generation, route: Route) -> Component | None:
        ready = self._readiness_of(generation).ready
        for candidate in route.fallbacks():
            for name, served in ready.items():
                if served == candidate and _sends(gateway := generation.components[GATEWAY, name]):
                    return gateway
        return None

    def _readiness_of(self, generation: Generation) -> _Readiness:
        readiness = self._readiness.get(generation)
        # A rollback loads the same generation again, and then it must connect again.
        if readiness is None or (
            readiness.on_load_call != generation.lifecycle_call
            and generation.phase in (Phase.LOADING, Phase.LOADED)
        ):
            readiness = self._readiness[generation] = _Readiness(generation.lifecycle_call)
        return readiness

    def _wake(self) -> None:
        """Have the sends that wait for a gateway look again."""
        self._changed.set()
        self._changed = asyncio.Event()

    def _has_gateway(self, plugin_id: str) -> bool:
        """One that has failed keeps its accounts: only the operator gives them away."""
        plugin = self._catalog.plugins.get(plugin_id)
        if plugin is None or plugin.state is State.DISABLED:
            return False
        return plugin.current is None or bool(_gateways_of(plugin.current))

    def _running(self, plugin_id: str) -> Plugin | None:
        plugin = self._catalog.plugins.get(plugin_id)
        return plugin if plugin and (plugin.current or plugin.state is State.STARTING) else None


def _gateways_of(generation: Generation) -> list[Component]:
    return [component for component in generation.components.values() if component.type == GATEWAY]


def _gateway_named(caller: Generation, name: str) -> Component:
    name = name.strip()
    if gateway := caller.components.get((GATEWAY, name)):
        return gateway
    gateways = _gateways_of(caller)
    if not name and len(gateways) == 1:
        return gateways[0]
    declared = ", ".join(repr(gateway.name) for gateway in gateways) or "none; add one with @MessageGateway"
    raise CallFailed(
        ErrorCode.E_METHOD_NOT_ALLOWED, f"{caller.plugin_id} has no gateway {name!r}. It declares {declared}."
    )


def _sends(gateway: Component) -> bool:
    return gateway.enabled and gateway.metadata.get("route_type") != "receive"


def _same_account(one: Route, other: Route) -> bool:
    """Two different scopes, such as one nickname on two IRC networks, are two accounts."""
    return one[:2] == other[:2] and (one.scope == other.scope or None in (one.scope, other.scope))


def _platform_id(result: Any, gateway: Component) -> str | None:
    answer = result if isinstance(result, dict) else {}
    if result is False or answer.get("success") is False:
        raise SendFailed(f"Gateway {gateway.full_name} failed: {answer.get('error') or 'it gave no reason'}")
    if isinstance(result, str):
        return result.strip() or None
    return str(answer.get("external_message_id") or answer.get("message_id") or "").strip() or None
