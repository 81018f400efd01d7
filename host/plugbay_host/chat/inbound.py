"""Accepting messages, and beginning each at most once.

A message is accepted once the inbox would keep it through a kill, and begun when the inbox says so.
A begun message is never begun again, even if the host was killed before it reached its command.
"""

import asyncio
import time
from collections import deque
from datetime import datetime
from hashlib import sha256
from typing import Any, Final

from plugbay_host.chat.attachments import Attachments
from plugbay_host.chat.fields import BadMessage, first_text, free_form
from plugbay_host.chat.handling import Handling, Journey
from plugbay_host.chat.messages import (
    ACCOUNT_KEYS,
    SCOPE_KEYS,
    chat_id_of,
    extras_of,
    group_id_of,
    read_message,
    sender_of,
    without_bytes,
)
from plugbay_host.chat.stragglers import Stragglers
from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger
from plugbay_host.routing.gateways import Gateways
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.history import Message
from plugbay_host.store.routes import Route
from plugbay_sdk.capabilities.gateway import GatewayRouteMessage
from plugbay_sdk.errors import CallFailed, ErrorCode

MAX_AT_ONCE: Final = 1024
MAX_BACKLOG: Final = 20_000
MAX_AGE_SECONDS: Final = 300.0
_STRAGGLER_SECONDS: Final = 0.02
# Many keys are remembered, so longer ones are hashed.
_MAX_KEY: Final = 128

_ROUTE_KEYS: Final = frozenset(("platform", "scope", *ACCOUNT_KEYS, *SCOPE_KEYS))

log = get_logger()


class Inbound:
    def __init__(
        self, handling: Handling, gateways: Gateways, attachments: Attachments, background: Background
    ) -> None:
        self._handling = handling
        self._inbox = handling.inbox
        self._gateways = gateways
        self._attachments = attachments
        self._background = background
        self._open = False
        self._backlog: deque[tuple[int, Message]] = deque()
        self._begun = 0
        self._stragglers = Stragglers()
        self._looking_for_room = False
        self._idle = asyncio.Event()
        self._idle.set()

    async def accept(self, caller: Generation, call: GatewayRouteMessage) -> tuple[bool, Route]:
        """True once the message would survive a killed host; False for a duplicate or a barred chat."""
        gateway, gateway_route = self._gateways.receiving(caller, call.gateway_name)
        given, metadata = call.message, call.route_metadata or {}
        message = read_message(given)
        route = _route_of(message, given, free_form(metadata, "route_metadata"), gateway_route)
        self._gateways.claim(route, caller.plugin_id)
        if not self._handling.access.admits(
            caller.plugin_id, group_id_of(message), sender_of(message)["user_id"]
        ):
            return False, route
        message["account_id"], message["scope"] = route.account_id, route.scope
        _stamp(message)
        for name, value in metadata.items():
            if name not in _ROUTE_KEYS and value not in (None, ""):
                extras_of(message)[name] = value
        await self._attachments.keep(message["raw_message"])
        return await self._enqueue(_identity(message, gateway, call), message), route

    async def say(self, journey: Journey) -> None:
        """Handle the local operator's message. It skips the inbox: they wait for it, and see it fail."""
        if not self._open:
            raise PlugbayError("The host is starting or stopping, and takes no messages now.")
        _stamp(journey.message)
        self._occupy()
        await asyncio.shield(self._background.spawn(self._run(journey)))

    async def resume(self) -> None:
        """Begin messages, first those that an earlier run left."""
        now, waiting = time.time(), []
        for row, accepted, begun, message in self._inbox.take_unfinished():
            if not begun and now - accepted < MAX_AGE_SECONDS:
                waiting.append((row, message))
                continue
            await self._handling.shelve(Journey(message, row))
            why = "was being handled when the host stopped" if begun else "is too old to answer"
            log.warning(f"A message {why}; it is only stored.", message_id=message["message_id"])
        self._backlog.extendleft(reversed(waiting))
        self._open = True
        self._begin_waiting()

    async def drain(self) -> None:
        """Begin no more messages, and wait for those begun. The rest stay in the inbox for the next run."""
        self._open = False
        await self._idle.wait()

    async def _enqueue(self, key: str, message: Message) -> bool:
        now = time.time()
        if self._inbox.has_seen(key, now):
            return False
        if len(self._backlog) >= MAX_BACKLOG:
            raise CallFailed(
                ErrorCode.E_UNAVAILABLE, f"{MAX_BACKLOG:,} messages are waiting already. Try again later."
            )
        stored = without_bytes(message)
        # With room to spare, one write both accepts and begins it.
        if not (self._has_room() and not self._backlog):
            self._backlog.append((await self._inbox.add(key, stored, now, begun=False), stored))
            self._begin_waiting()
            return True
        self._occupy()
        try:
            row = await self._inbox.add(key, stored, now, begun=True)
        except BaseException:
            self._vacate()
            raise
        self._background.spawn(self._run(Journey(message, row)), at_once=True)
        return True

    def _has_room(self) -> bool:
        return self._open and self._begun - len(self._stragglers.aside) < MAX_AT_ONCE

    def _make_room(self) -> None:
        self._looking_for_room = False
        self._stragglers.set_aside()
        self._begin_waiting()

    def _begin_waiting(self) -> None:
        while self._backlog and self._has_room():
            row, message = self._backlog.popleft()
            self._occupy()
            self._background.spawn(self._run(Journey(message, row), self._inbox.begin(row)))
        if self._backlog and self._open and not self._looking_for_room:
            self._looking_for_room = True
            asyncio.get_running_loop().call_later(_STRAGGLER_SECONDS, self._make_room)

    async def _run(self, journey: Journey, marked_begun: asyncio.Future[None] | None = None) -> None:
        self._stragglers.enter(journey)
        try:
            if marked_begun:
                await marked_begun
            await self._handling.handle(journey)
        except asyncio.CancelledError:
            self._open = False  # The host is going down: begin nothing in this one's place.
            raise
        finally:
            self._stragglers.leave(journey)
            self._vacate()

    def _occupy(self) -> None:
        self._begun += 1
        self._idle.clear()

    def _vacate(self) -> None:
        self._begun -= 1
        if not self._begun:
            self._idle.set()
        self._begin_waiting()


def _stamp(message: Message) -> None:
    message["session_id"] = chat_id_of(message)
    message["received_at"] = datetime.now().isoformat(timespec="microseconds")


def _identity(message: Message, gateway: Component, call: GatewayRouteMessage) -> str:
    """Platforms number messages per chat, unless the gateway vouches for a key of its own."""
    own = call.dedupe_key or f"{message['session_id']}\0{call.external_message_id or message['message_id']}"
    key = f"{gateway.plugin_id} {gateway.name}\0{own}"
    return key if len(key) <= _MAX_KEY else sha256(key.encode()).hexdigest()


def _route_of(message: Message, given: dict[str, Any], metadata: dict[str, Any], gateway: Route) -> Route:
    """The gateway's route. Where it reported no account, the message says which it is."""
    sources = (
        [given] if "account_id" in given else [given, given["message_info"], extras_of(message), metadata]
    )
    account_id = gateway.account_id
    for source in sources:
        if source and (named := first_text(source, *ACCOUNT_KEYS)):
            account_id = named
            break
    if account_id is None:
        raise BadMessage(
            "The message names no bot account. Pass `account_id` to update_state or in the message."
        )
    # A scope that the gateway never reported would split its chats in two, so only a clash counts.
    scope = message["scope"] if gateway.scope and message["scope"] else gateway.scope
    route = Route(message["platform"], account_id, scope)
    if gateway not in route.fallbacks():
        raise BadMessage(
            f"The message is for {route}, but the gateway is ready on {gateway}. "
            "Correct its `platform`, `account_id` or `scope`, or report that route with update_state."
        )
    return route
