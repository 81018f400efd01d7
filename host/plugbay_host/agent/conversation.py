"""One live chat: its context, and the turns that it takes one at a time."""

import asyncio
import time
import uuid
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any, Final

from plugbay_host.agent.compaction import compact
from plugbay_host.agent.context import Context, Entry
from plugbay_host.agent.framing import frame, is_from_bot
from plugbay_host.agent.prompts import Scene
from plugbay_host.agent.turn import Means, Turn
from plugbay_host.chat.handling import Journey, log_failure
from plugbay_host.chat.messages import extras_of, sender_of
from plugbay_host.chat.origin import Origin
from plugbay_host.chat.outbound import AGENT_SOURCE
from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger
from plugbay_host.models import items
from plugbay_host.routing.hooks import same_types
from plugbay_host.routing.tools import Requester
from plugbay_host.runtime.cause import current_cause
from plugbay_host.store.chats import ChatRecord
from plugbay_host.store.history import Span

MAX_CANDIDATES: Final = 20
MAX_HEARD: Final = 20

log = get_logger()


@dataclass(frozen=True, slots=True)
class Intent:
    """A plugin's reason for the agent to speak."""

    plugin_id: str
    intent: str
    reason: str = ""
    priority: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    began_ms: int = field(default_factory=lambda: time.time_ns() // 10**6)

    @property
    def task_id(self) -> str:
        return f"proactive:{self.plugin_id}:{self.began_ms}"

    def as_candidate(self) -> dict[str, Any]:
        """What hooks see of it."""
        names = ("task_id", "plugin_id", "intent", "reason", "priority", "metadata")
        return {name: getattr(self, name) for name in names}


@dataclass(slots=True)
class Demand:
    """Everything that has asked for the next turn."""

    trigger: str = "proactive"
    journey: Journey | None = None
    only_operators: bool = True
    candidates: list[dict[str, Any]] = field(default_factory=list)
    heard: deque[str] = field(default_factory=lambda: deque(maxlen=MAX_HEARD))
    done: asyncio.Event = field(default_factory=asyncio.Event)
    # Once done: whether the agent has spoken or chosen not to, and was not cut short by a failure.
    settled: bool = False
    error: str | None = None

    def add_message(self, journey: Journey, trigger: str) -> None:
        self.only_operators &= journey.by_operator
        self.heard.append(journey.message.get("processed_plain_text", ""))
        # A question to the bot stays the thing to answer, whatever is said after it.
        if trigger != "frequency" or self.trigger != "mention":
            self.journey, self.trigger = journey, trigger

    def add_intent(self, intent: Intent) -> None:
        if len(self.candidates) >= MAX_CANDIDATES:
            raise PlugbayError(f"{MAX_CANDIDATES} triggers are waiting in this chat. Try again later.")
        self.only_operators = False
        self.candidates.append(intent.as_candidate())


class Conversation:
    def __init__(self, chat: ChatRecord, means: Means) -> None:
        self.chat = chat
        self.context = Context(means.settings)
        self.worker: asyncio.Task[None] | None = None
        self._means = means
        self._next: Demand | None = None
        self._found_tools: list[str] = []
        self._started = False

    def demand(self) -> Demand:
        self._next = self._next or Demand()
        return self._next

    async def work(self) -> None:
        """Take turns until nothing asks for one."""
        try:
            while self._next:
                async with self._means.places.held():
                    await self._serve(self._next)
        finally:
            self.worker = None
            if self._next:
                self._next.done.set()

    async def close(self, reason: str) -> None:
        if self._started:
            await self._means.hooks.fire(
                "agent.chat.end", {"session_id": self.chat.id, "reason": reason}, self.chat
            )

    async def _serve(self, demand: Demand) -> None:
        self._next = None
        self.context.take_in_arrivals()
        current_cause.set(None)
        journey = demand.journey
        origin = journey and Origin.enter(journey.message, journey.replies, journey.trace)
        try:
            if not self._started:
                await self._start()
            if scene := await self._scene(demand):
                await self._take_turn(scene, demand)
            demand.settled |= demand.error is None
        except Exception:
            log.exception("The agent failed", chat=self.chat.id)
            demand.error = "The agent failed; the host's log has the details."
        finally:
            if origin:
                origin.replies = None
            demand.done.set()

    async def _start(self) -> None:
        span = Span(chat_id=self.chat.id, without_commands=True)
        stored = await self._means.chat.history.during(span, self._means.settings.context_entries // 2)
        known = (each for each in stored if not is_from_bot(each) or AGENT_SOURCE in extras_of(each))
        self.context.restore(map(Entry.of_message, known))
        self._started = True
        await self._means.hooks.fire("agent.chat.start", {"session_id": self.chat.id}, self.chat)

    async def _scene(self, demand: Demand) -> Scene | None:
        """None if plugins have taken away every reason for the turn."""
        has_intents = bool(demand.candidates) and await self._note_intents(demand.candidates)
        if demand.journey:
            message = demand.journey.message
            requester = Requester(self.chat, sender_of(message)["user_id"], demand.only_operators)
            return Scene(self.chat, requester, demand.trigger, message, heard=tuple(demand.heard))
        if not has_intents:
            return None
        requester = Requester(self.chat, self.chat.user_id)
        return Scene(self.chat, requester, demand.trigger, payer=demand.candidates[0]["plugin_id"])

    async def _note_intents(self, candidates: list[dict[str, Any]]) -> bool:
        payload = {"session_id": self.chat.id, "candidates": candidates}
        fired = await self._means.hooks.fire("agent.proactive.candidates", payload, self.chat, same_types)
        given = [] if fired.aborted else fired.kwargs["candidates"]
        kept = [each for each in given if isinstance(each, dict) and each.get("intent")][:MAX_CANDIDATES]
        for each in kept:
            lines = (f"{key}: {each[key]}" for key in ("reason", "priority", "metadata") if each.get(key))
            text = frame("intent", "\n".join((str(each["intent"]), *lines)), plugin=each.get("plugin_id"))
            self.context.add(Entry([items.message("user", text)]))
        return bool(kept)

    async def _take_turn(self, scene: Scene, demand: Demand) -> None:
        means, chat = self._means, self.chat
        about = {"session_id": chat.id, "turn_id": uuid.uuid4().hex, "trigger": scene.trigger}
        payload = about | {"message": scene.message, "extra_prompt": ""}
        fired = await means.hooks.fire("agent.turn.start", payload, chat, same_types)
        if fired.aborted:
            return
        scene = replace(scene, extra_prompt=fired.kwargs["extra_prompt"])
        turn, outcome = Turn(means, scene, self.context, self._found_tools), "silent"
        try:
            if not (await means.events.emit("on_plan", scene.message, chat)).blocked:
                await compact(self.context, chat, means.models, means.hooks)
                outcome = await turn.run()
        except PlugbayError as error:
            outcome, demand.error = "failed", f"The agent could not answer. {error}"
        demand.settled = bool(turn.replies)
        if outcome == "step_limit":
            demand.error = f"The agent had no answer after {turn.steps} steps (agent.max_steps)."
        if demand.error:
            log_failure(demand.error, demand.journey, chat=chat.id)
        ending = {"outcome": outcome, "steps": turn.steps, "replies": turn.replies, "error": demand.error}
        await means.hooks.fire("agent.turn.end", about | ending, chat)
