"""The way of an accepted message: hooks, events, its command, history, and whoever takes the rest."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from plugbay_host.chat import ids
from plugbay_host.chat.access import Access
from plugbay_host.chat.checkpoints import Checkpoints, Stopped
from plugbay_host.chat.messages import chat_of, extras_of, group_id_of, sender_of, without_bytes
from plugbay_host.chat.origin import Origin
from plugbay_host.chat.outbound import Outbound
from plugbay_host.chat.plain_text import InboundText, Wording
from plugbay_host.chat.reserved import Answerer, Asked, reserved_command
from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger
from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.commands import Commands, Match
from plugbay_host.routing.gateways import SendFailed
from plugbay_host.runtime.trace import Trace, Traces, host_step, note_stop
from plugbay_host.settings import Settings
from plugbay_host.store.chats import ChatRecord, Chats
from plugbay_host.store.history import History, Message
from plugbay_host.store.inbox import Inbox
from plugbay_host.store.persons import Persons, Sighting
from plugbay_sdk.errors import CallFailed, ErrorCode

REFUSAL_NOTICE = "Only an operator may use this command."
FAILURE_NOTICE = "Sorry, that command failed."

_AFTER_PROCESS = "chat.receive.after_process"
_PRE_PROCESS = "on_message_pre_process"
_BEFORE_EXECUTE = "chat.command.before_execute"
_AFTER_EXECUTE = "chat.command.after_execute"

log = get_logger()


@dataclass(slots=True, eq=False)
class Journey:
    """One inbound message on its way, and how it ended."""

    message: Message
    inbox_row: int | None = None
    # Set for the local operator's messages only.
    replies: list[Message] | None = None
    history_row: int | None = None
    consumed: bool = False
    error: str | None = None
    # Why the local operator can expect no answer.
    notice: str | None = None
    by_operator: bool = False
    # The plugin whose command it is waiting for.
    awaits: str | None = None
    trace: Trace | None = None

    @property
    def is_local(self) -> bool:
        return self.replies is not None


def log_failure(error: str, journey: Journey | None, **fields: Any) -> None:
    """The local operator gets it as their answer, often in the terminal that shows the log."""
    is_told = journey and journey.is_local and journey.error in (None, error)
    (log.debug if is_told else log.warning)(error, **fields)


@dataclass(slots=True)
class _Outcome:
    success: bool
    response: str | None
    consumes: bool
    failure: CallFailed | None = None


@dataclass(slots=True)
class Handling:
    settings: Settings
    catalog: Catalog
    commands: Commands
    checkpoints: Checkpoints
    access: Access
    text: InboundText
    outbound: Outbound
    inbox: Inbox
    chats: Chats
    persons: Persons
    history: History
    pass_on: Callable[[Journey], Awaitable[None]]
    answer_reserved: Answerer | None = None
    traces: Traces = field(default_factory=Traces)

    async def handle(self, journey: Journey) -> None:
        """Run it in a task of its own. Messages are not ordered, since hooks hold one to await the next."""
        trace = journey.trace = self.traces.begin(journey.message)
        origin = Origin.enter(journey.message, journey.replies, trace)
        try:
            await self._travel(journey)
        except Stopped as where:
            journey.consumed, trace.stopped_at = True, str(where)
            journey.error = where.failure or journey.error
            self._leave_inbox(journey)
        finally:
            origin.replies = None
            trace.finish(journey.consumed, journey.error)

    async def shelve(self, journey: Journey) -> None:
        """Put a message in history without showing it to any plugin."""
        self._enter_chat(journey.message)
        await self.text.word(journey.message)
        self._record(journey)

    async def _travel(self, journey: Journey) -> None:
        hook, event = self.checkpoints.hook, self.checkpoints.event
        message = journey.message
        # Rights follow the gateway's word, whatever hooks make of the message.
        home, author = self._enter_chat(message), sender_of(message)["user_id"]
        if self.answer_reserved and (named := reserved_command(message)):
            await self._answer(journey, self.answer_reserved, Asked(*named, home, author, journey.is_local))
            return
        await self.checkpoints.attachments.load(message["raw_message"])

        message, _ = await hook("chat.receive.before_process", message)
        wording = await self.text.word(message)
        if self.checkpoints.watched(_AFTER_PROCESS, _PRE_PROCESS):
            message, _ = await hook(_AFTER_PROCESS, message)
            message = await event(_PRE_PROCESS, message)
        chat = home if message is journey.message else self._enter_chat(message)
        message.setdefault("processed_plain_text", wording.text)
        journey.message = message

        was_command = await self._run_command(journey, wording, chat, home, author)
        if journey.consumed:
            return
        if not was_command and await self.access.is_banned(message["processed_plain_text"]):
            raise Stopped("the operator's banned words")
        journey.message = await event("on_message", journey.message)
        self._record(journey)
        journey.by_operator = journey.is_local or self.access.is_operator(home, author)
        await self.pass_on(journey)

    async def _answer(self, journey: Journey, answer: Answerer, asked: Asked) -> None:
        journey.message["is_command"] = journey.consumed = True
        await self.shelve(journey)
        try:
            with host_step("COMMAND", asked.command, stops=True):
                reply = await answer(asked)
        except (PlugbayError, OSError) as error:
            journey.error = str(error)
            reply = "" if journey.is_local else journey.error
        if reply:
            with suppress(SendFailed):
                await self.outbound.send(asked.chat.id, [{"type": "text", "data": reply}])

    def _enter_chat(self, message: Message) -> ChatRecord:
        chat = self.chats.see(chat_of(message), time.time())
        message["session_id"] = chat.id
        self.outbound.note_inbound(message)
        return chat

    async def _run_command(
        self, journey: Journey, wording: Wording, chat: ChatRecord, home: ChatRecord, author: str
    ) -> bool:
        """Whether the message named a command. If so, `journey.consumed` is that command's verdict."""
        text = journey.message["processed_plain_text"]
        texts = wording.command_texts(text, chat.account_id) if text else []
        announced = None
        while True:
            revision = self.catalog.revision
            match = await self.commands.find(texts, chat)
            if match is None or not self.access.is_enabled(match.command):
                journey.message["is_command"] &= announced is None
                return False
            journey.message["is_command"] = True
            if not journey.is_local and not self.access.may_run(match.command, home, author):
                journey.consumed = True
                self._record(journey)
                await self._tell(chat, REFUSAL_NOTICE)
                return True
            if announced != (asked := _hook_arguments(match)):
                announced = edited = asked
                if self.checkpoints.watched(_BEFORE_EXECUTE):
                    journey.message, edited = await self.checkpoints.hook(
                        _BEFORE_EXECUTE, journey.message, **asked
                    )
            if (groups := edited["matched_groups"]) is not match.groups and isinstance(groups, dict):
                match.groups = groups
            # A swap that held the message may have changed or removed the command: then match again.
            if outcome := await self._invoke(journey, match, revision):
                await self._conclude(journey, match, outcome, chat)
                return True

    async def _invoke(self, journey: Journey, match: Match, revision: int) -> _Outcome | None:
        command = match.command
        declared = bool(command.metadata.get("intercept_message_level"))
        journey.awaits = command.plugin_id
        try:
            plugin = self.catalog.plugins.get(command.plugin_id)
            generation = await plugin.admit() if plugin else None
            if not plugin or not generation or generation.components.get(command.key) is not command:
                raise CallFailed(ErrorCode.E_UNAVAILABLE, f"{command.full_name} is no longer available.")
            message = journey.message
            extras_of(message)["intercept_message_level"] = 1
            kwargs = {
                "text": match.text,
                "stream_id": message["session_id"],
                "group_id": group_id_of(message) or "",
                "platform": message["platform"],
                "user_id": sender_of(message)["user_id"],
                "is_local_operator": journey.is_local,
                "matched_groups": match.groups,
                "message": without_bytes(message),
                "plugin_config": plugin.config_data or {},
            }
            # It enters history before its own replies.
            result = await generation.invoke(
                command, kwargs, self.settings.runtime.call_timeout, meanwhile=lambda: self._record(journey)
            )
        except CallFailed as error:
            if error.code is ErrorCode.E_UNAVAILABLE and self.catalog.revision != revision:
                return None
            return _Outcome(False, error.message, True, error)
        finally:
            journey.awaits = None
        match result:
            case [success, response, consumes, *_]:
                return _Outcome(bool(success), _as_text(response), bool(consumes))
        return _Outcome(True, _as_text(result), declared)

    async def _conclude(self, journey: Journey, match: Match, outcome: _Outcome, chat: ChatRecord) -> None:
        message = journey.message
        verdict = {"intercept_message_level": outcome.consumes, "continue_process": not outcome.consumes}
        if self.checkpoints.watched(_AFTER_EXECUTE):
            told = {**_hook_arguments(match), "success": outcome.success, "response": outcome.response}
            message, verdict = await self.checkpoints.hook(_AFTER_EXECUTE, message, **told, **verdict)
        journey.consumed = not verdict["continue_process"]
        if journey.consumed and outcome.consumes:
            note_stop(match.command)
        level = int(bool(verdict["intercept_message_level"]))
        if message is not journey.message or level != 1 or journey.history_row is None:
            extras_of(message)["intercept_message_level"] = level
            journey.message = message
            self._record(journey)
        if not outcome.failure:
            return
        journey.error = f"{match.command.full_name} failed: {outcome.failure.message}"
        log_failure(journey.error, journey, plugin=match.command.plugin_id)
        # After a timeout the handler is still running, and may yet answer.
        if journey.consumed and not journey.is_local and outcome.failure.code is not ErrorCode.E_TIMEOUT:
            await self._tell(chat, FAILURE_NOTICE)

    async def _tell(self, chat: ChatRecord, notice: str) -> None:
        if self.settings.chat.refusal_notice:
            with suppress(SendFailed):
                await self.outbound.send(chat.id, [{"type": "text", "data": notice}])

    def _record(self, journey: Journey) -> None:
        """Store the message as it now is, in place of any earlier form."""
        message = without_bytes(journey.message)
        journey.history_row = self.history.put(message, journey.history_row)
        self._leave_inbox(journey)
        platform, user = message["platform"], sender_of(message)
        person = ids.seen_person_id(platform, user["user_id"])
        self.persons.see(
            Sighting(
                person,
                platform,
                user["user_id"],
                user["user_nickname"],
                group_id_of(message),
                user["user_cardname"],
            ),
            time.time(),
        )

    def _leave_inbox(self, journey: Journey) -> None:
        if journey.inbox_row is not None:
            self.inbox.finish(journey.inbox_row)
            journey.inbox_row = None


def _hook_arguments(match: Match) -> dict[str, Any]:
    command = match.command
    return {"command_name": command.name, "plugin_id": command.plugin_id, "matched_groups": match.groups}


def _as_text(value: Any) -> str | None:
    return None if value is None else str(value)
