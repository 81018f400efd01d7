"""The agent as the rest of the host sees it: it hears messages, and keeps a bounded set of live chats."""

import asyncio
from collections import OrderedDict

import anyio

from plugbay_host.agent.attention import Attention
from plugbay_host.agent.context import Context, Entry
from plugbay_host.agent.conversation import Conversation, Demand, Intent
from plugbay_host.agent.extensions import Extensions
from plugbay_host.agent.framing import is_from_bot
from plugbay_host.agent.places import Places
from plugbay_host.agent.prompts import Prompts, Scene
from plugbay_host.agent.replyer import Brief, Replyer
from plugbay_host.agent.turn import Means
from plugbay_host.chat.handling import Journey, log_failure
from plugbay_host.chat.service import Chat
from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger
from plugbay_host.models.service import Models
from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.events import Events
from plugbay_host.routing.hooks import Hooks
from plugbay_host.routing.tools import Requester, Tools
from plugbay_host.runtime.background import Background
from plugbay_host.store.history import Message

log = get_logger()


class Agent:
    """Construct it before plugins start, and `drain` it before they unload."""

    def __init__(
        self,
        chat: Chat,
        models: Models,
        tools: Tools,
        catalog: Catalog,
        hooks: Hooks,
        events: Events,
        background: Background,
        *,
        enabled: bool = True,
    ) -> None:
        settings = chat.settings.agent
        self.chat = chat
        self.attention = Attention(chat.settings)
        self.prompts = Prompts(chat.settings)
        replyer = Replyer(settings, models, hooks, self.prompts)
        places = Places(settings.max_turns)
        self._means = Means(
            settings, chat, models, tools, hooks, events, self.prompts, replyer, Extensions(catalog), places
        )
        self._background = background
        self._live: OrderedDict[str, Conversation] = OrderedDict()
        self._enabled = enabled and settings.enabled
        self._has_model = models.configured("planner")
        self._stopping = False
        if self._enabled:
            chat.agent = self
        else:
            hooks.silence("agent.", "maisaka.", "tool.result.")
            events.silence("on_plan", "post_llm", "after_llm")

    async def hear(self, journey: Journey) -> None:
        message = journey.message
        # Without a model, only the local operator gets a turn, which tells them what to add.
        if not (self._has_model or journey.is_local) or is_from_bot(message):
            return
        try:
            conversation = self._open(message["session_id"])
        except PlugbayError as error:
            journey.error = f"The agent skips a message. {error}"
            log_failure(journey.error, journey, chat=message["session_id"])
            return
        conversation.context.arrive(Entry.of_message(message))
        if trigger := self.attention.trigger(conversation.chat, message):
            demand = self._wake(conversation)
            demand.add_message(journey, trigger)
            if journey.is_local:
                await demand.done.wait()
                if self._has_model:
                    journey.error = journey.error or demand.error
                else:
                    journey.notice = demand.error

    async def note_sent(self, message: Message) -> None:
        try:
            self.remember(message["session_id"], Entry.of_message(message))
        except PlugbayError as error:  # The send itself has succeeded.
            log.warning(f"The agent skips a sent message. {error}", chat=message["session_id"])

    def remember(self, chat_id: str, entry: Entry) -> int:
        """Add to a chat's context, where a running turn sees it too. Returns its index."""
        conversation = self._open(chat_id)
        if conversation.worker is None:
            conversation.context.take_in_arrivals()
        conversation.context.add(entry)
        return len(conversation.context.entries) - 1

    def context_of(self, chat_id: str) -> Context:
        return self._open(chat_id).context

    def propose(self, chat_id: str, intent: Intent) -> Demand:
        """Queue a turn that no message asked for."""
        conversation = self._open(chat_id)
        if not self._has_model:
            raise PlugbayError("The agent has no model. Add one under [llm] in plugbay.toml.")
        (demand := self._wake(conversation)).add_intent(intent)
        return demand

    async def write(self, chat_id: str, brief: Brief, payer: str) -> str:
        """Text in the bot's persona. It is not sent."""
        self._require_running()
        chat = self.chat.chats.require(chat_id)
        return await self._means.replyer.write(Scene(chat, Requester(chat), "plugin", payer=payer), brief)

    async def drain(self) -> None:
        """Finish the turns that were asked for, within the time that plugins get to unload."""
        self._stopping = True
        self._means.tools.confirmations.close()
        patience = self.chat.settings.runtime.unload_timeout
        if workers := [each.worker for each in self._live.values() if each.worker]:
            _, late = await asyncio.wait(workers, timeout=patience)
            for worker in late:
                worker.cancel()
            if late:
                log.warning(f"Some turns were not finished within {patience:g} s (runtime.unload_timeout).")
        with anyio.move_on_after(patience):
            await asyncio.gather(*(each.close("shutdown") for each in self._live.values()))

    def _require_running(self) -> None:
        if not self._enabled:
            raise PlugbayError("The agent is switched off on this host.")
        if self._stopping:
            raise PlugbayError("The host is stopping.")

    def _open(self, chat_id: str) -> Conversation:
        if chat_id not in self._live:
            self._require_running()
            chat = self.chat.chats.require(chat_id)
            if len(self._live) >= self._means.settings.max_chats:
                self._drop_idlest()
            self._live[chat_id] = Conversation(chat, self._means)
        self._live.move_to_end(chat_id)
        return self._live[chat_id]

    def _drop_idlest(self) -> None:
        idle = next((each for each in self._live.values() if each.worker is None), None)
        if idle is None:
            raise PlugbayError(f"All {len(self._live)} live chats are busy. Raise agent.max_chats.")
        del self._live[idle.chat.id]
        self._background.spawn(idle.close("evicted"))

    def _wake(self, conversation: Conversation) -> Demand:
        if conversation.worker is None:
            conversation.worker = self._background.spawn(conversation.work())
        return conversation.demand()
