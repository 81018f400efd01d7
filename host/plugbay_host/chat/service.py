"""Both message paths, put together."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

import anyio

from plugbay_host.chat.access import Access
from plugbay_host.chat.attachments import Attachments
from plugbay_host.chat.checkpoints import Checkpoints
from plugbay_host.chat.handling import Handling, Journey
from plugbay_host.chat.inbound import Inbound
from plugbay_host.chat.local import LocalGateway, operator_message
from plugbay_host.chat.outbound import Outbound
from plugbay_host.chat.plain_text import InboundText
from plugbay_host.logs import get_logger
from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.commands import Commands
from plugbay_host.routing.events import Events
from plugbay_host.routing.gateways import Gateways
from plugbay_host.routing.hooks import Hooks
from plugbay_host.runtime.background import Background
from plugbay_host.settings import Settings
from plugbay_host.store.chats import Chats
from plugbay_host.store.database import Database
from plugbay_host.store.history import History, Message
from plugbay_host.store.inbox import Inbox
from plugbay_host.store.media import Media
from plugbay_host.store.persons import Persons
from plugbay_host.store.routes import RouteHolders

log = get_logger()


@dataclass(frozen=True, slots=True)
class Said:
    """What came of the local operator's message."""

    replies: list[Message]
    # Whether a command, a hook or a filter took it.
    consumed: bool
    # Why its command or the agent's turn failed, if it did.
    error: str | None
    # Why the agent could not answer, such as that no model is configured.
    notice: str | None
    # The id of its trace.
    trace: int | None


class Listener(Protocol):
    """What the message paths tell an agent."""

    async def hear(self, journey: Journey) -> None:
        """Nothing has consumed this message. The local operator waits until this returns."""

    async def note_sent(self, message: Message) -> None:
        """A plugin has sent this, and wants the agent to know."""


class Chat:
    """Construct it once the database is open."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        catalog: Catalog,
        hooks: Hooks,
        events: Events,
        background: Background,
    ) -> None:
        # Gets each message that nothing consumed, after it is stored.
        self.on_unconsumed: Callable[[Message], Awaitable[None]] | None = None
        self.agent: Listener | None = None
        self.settings = settings
        self.chats = Chats(database)
        self.persons = Persons(database)
        self.history = History(database)
        self.media = Media(database.path.with_name("media"))
        self.attachments = Attachments(self.media)
        self.commands = Commands(catalog)
        self.gateways = Gateways(catalog, RouteHolders(database), settings)
        self._catalog = catalog
        self._local = LocalGateway()
        hooks.guards.keep_in(database)
        access = Access(settings)
        catalog.checks.append(access.check)
        checkpoints = Checkpoints(catalog, hooks, events, self.attachments)
        self.outbound = Outbound(
            settings, self.chats, self.history, checkpoints, access, self.gateways, self._local
        )
        self.handling = handling = Handling(
            settings=settings,
            catalog=catalog,
            commands=self.commands,
            checkpoints=checkpoints,
            access=access,
            text=InboundText(self.history, self.persons, settings.bot.nickname),
            outbound=self.outbound,
            inbox=Inbox(database),
            chats=self.chats,
            persons=self.persons,
            history=self.history,
            pass_on=self._pass_on,
        )
        self.inbound = Inbound(handling, self.gateways, self.attachments, background)

    async def resume(self) -> None:
        """Call it once plugins have started. Until then messages are accepted, and wait."""
        self.commands.refresh()
        self._catalog.listeners.append(
            lambda _: self.commands.refresh()
        )  # Conflicts show in the status at once.
        await self.inbound.resume()

    async def drain(self) -> None:
        """Call it before plugins unload. Finishes the messages begun; others wait for the next run."""
        limits = self.settings.runtime
        # A message may be held by a swap that has yet to fail.
        patience = limits.swap_timeout + limits.unload_timeout
        with anyio.move_on_after(patience) as scope:
            await self.inbound.drain()
        if scope.cancelled_caught:
            log.warning(f"Some messages were not finished within {patience:g} s.")

    async def say(self, text: str) -> Said:
        """Talk to the bot as the local operator. Returns once the message has been handled."""
        replies: list[Message] = []
        journey = Journey(operator_message(text), replies=replies)
        await self.inbound.say(journey)
        return Said(
            replies,
            journey.consumed,
            journey.error,
            journey.notice,
            journey.trace.id if journey.trace else None,
        )

    def listen(self) -> AbstractAsyncContextManager[AsyncIterator[Message]]:
        """Messages sent to the local chat from now on, except those that a `say` returns."""
        return self._local.listen()

    async def _pass_on(self, journey: Journey) -> None:
        if self.on_unconsumed:
            await self.on_unconsumed(journey.message)
        if self.agent:
            await self.agent.hear(journey)
