"""The way of a message from the bot to a chat."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from logging import DEBUG
from typing import Any, Final

from plugbay_host.chat.access import Access
from plugbay_host.chat.checkpoints import Checkpoints, Stopped
from plugbay_host.chat.fields import optional_text
from plugbay_host.chat.local import LocalGateway
from plugbay_host.chat.messages import (
    ACCOUNT_KEYS,
    FLAGS,
    SCOPE_KEYS,
    TARGET_GROUP,
    TARGET_USER,
    extras_of,
    group_id_of,
    route_of,
    without_bytes,
)
from plugbay_host.chat.origin import Origin
from plugbay_host.chat.plain_text import outbound_text
from plugbay_host.chat.segments import BYTES, Segment, media_segments, read_segment
from plugbay_host.logs import get_logger
from plugbay_host.routing.gateways import LOCAL_ROUTE, Gateways, SendFailed
from plugbay_host.runtime.cause import Cause, current_cause
from plugbay_host.settings import Settings
from plugbay_host.store.chats import ChatRecord, Chats
from plugbay_host.store.history import History, Message

# Lower than the limit on nested calls, because each level of a send hook that sends reaches a chat.
MAX_SEND_DEPTH: Final = 8
MAX_TYPING_SECONDS: Final = 10.0
# In history, this key of `additional_config` marks the bot's messages that the agent knows of.
AGENT_SOURCE: Final = "agent_source_kind"

_BUILT: Final = "send_service.after_build_message"
_BEFORE_SEND: Final = "send_service.before_send"
_AFTER_SEND: Final = "send_service.after_send"
_PRE_PROCESS: Final = "post_send_pre_process"
_SENT_EVENTS: Final = ("post_send", "after_send")

_CHINESE = re.compile("[\u4e00-\u9fff]")
_NO_FLAGS: Final = dict.fromkeys(FLAGS, False)
_ROUTE_KEYS: Final = frozenset(ACCOUNT_KEYS + SCOPE_KEYS)
# In order, so that the ids of one commit share a page of their index.
_ids = count(time.time_ns())

Options = dict[str, Any]

log = get_logger()


@dataclass(slots=True)
class Sent:
    message: Message
    # None if the gateway gave none.
    platform_id: str | None


@dataclass(slots=True)
class _LastInbound:
    message_id: str
    route_keys: dict[str, Any]


@dataclass(slots=True)
class Outbound:
    settings: Settings
    chats: Chats
    history: History
    checkpoints: Checkpoints
    access: Access
    gateways: Gateways
    local: LocalGateway
    _last_inbound: dict[str, _LastInbound] = field(default_factory=dict, init=False)

    def note_inbound(self, message: Message) -> None:
        """Gateways expect the account keys of their own messages back, such as `self_id`."""
        extras = extras_of(message)
        route_keys = {key: value for key, value in extras.items() if key in _ROUTE_KEYS}
        self._last_inbound[message["session_id"]] = _LastInbound(message["message_id"], route_keys)

    async def send(
        self,
        chat_id: str,
        segments: list[Segment],
        *,
        plain_text: str = "",
        typing: bool = False,
        set_reply: bool = False,
        reply_message_id: str | None = None,
        storage_message: bool = True,
        show_log: bool = True,
        agent_source: str | None = None,
    ) -> Sent:
        """Send normalised segments and wait for the gateway, or raise `SendFailed`."""
        cause = current_cause.get()
        if cause and cause.depth > MAX_SEND_DEPTH:
            raise SendFailed(
                f"This send is nested more than {MAX_SEND_DEPTH} calls deep. "
                "A send hook that sends must skip its own messages."
            )
        if cause:
            _charge_if_proactive(cause.root())
        chat = self.chats.require(chat_id, SendFailed)
        if media_segments(segments):
            await self.checkpoints.attachments.keep(segments)
            await self.checkpoints.attachments.load(segments)
        message = self._build(chat, segments, plain_text)
        options = {
            "typing": typing,
            "set_reply": set_reply,
            "storage_message": storage_message,
            "show_log": show_log,
            "reply_message_id": reply_message_id or None,
        }
        if self.checkpoints.watched(_BUILT, _PRE_PROCESS, _BEFORE_SEND):
            message, options = await self._review(chat_id, message, plain_text, options)
        return await self._dispatch(message, options, agent_source)

    async def _review(
        self, chat_id: str, message: Message, plain_text: str, options: Options
    ) -> tuple[Message, Options]:
        """Let hooks and event handlers edit the message and its options, or stop it."""
        hook = self.checkpoints.hook
        flags = {key: value for key, value in options.items() if key != "reply_message_id"}
        try:
            message, edited = await hook(
                _BUILT, message, stream_id=chat_id, processed_plain_text=plain_text, **flags
            )
            message = await self.checkpoints.event(_PRE_PROCESS, message)
            flags = {key: edited[key] for key in flags}
            answered = self._answered_message(chat_id) if flags["set_reply"] else None
            quoted = options["reply_message_id"] or answered
            message, edited = await hook(_BEFORE_SEND, message, reply_message_id=quoted, **flags)
        except Stopped as stop:
            raise SendFailed(stop.failure or f"A handler of {stop} stopped the message.") from None
        return message, {key: edited[key] for key in options}

    def _build(self, chat: ChatRecord, segments: list[Segment], plain_text: str) -> Message:
        if not any(segment["data"] or BYTES in segment for segment in segments):
            raise SendFailed("The message is empty, or its media are not valid base64.")
        account_id, scope = self._account(chat)
        last = self._last_inbound.get(chat.id)
        target = {TARGET_GROUP: chat.group_id} if chat.group_id else {TARGET_USER: chat.user_id}
        group = {"group_id": chat.group_id, "group_name": chat.group_name or ""} if chat.group_id else None
        only: Segment = segments[0] if len(segments) == 1 else {"type": None}
        return {
            "message_id": f"send_api_{next(_ids)}",
            "timestamp": str(time.time()),
            "platform": chat.platform,
            "account_id": account_id,
            "scope": scope,
            "message_info": {
                "user_info": {
                    "user_id": account_id,
                    "user_nickname": self.settings.bot.nickname or account_id,
                    "user_cardname": None,
                },
                "group_info": group,
                "additional_config": (last.route_keys if last else {}) | target,
            },
            "raw_message": segments,
            "session_id": chat.id,
            **_NO_FLAGS,
            "is_emoji": only["type"] == "emoji",
            "is_picture": only["type"] == "image",
            "is_command": only["type"] == "dict" and only["data"].get("type") == "command",
            "processed_plain_text": plain_text or outbound_text(segments),
        }

    def _account(self, chat: ChatRecord) -> tuple[str | None, str | None]:
        if chat.account_id:
            return chat.account_id, chat.scope
        match self.gateways.known_routes(chat.platform):
            case [only]:
                return only.account_id, chat.scope or only.scope
            case routes:
                raise SendFailed(
                    f"The chat names no bot account, and the bot has {len(routes)} on {chat.platform}. "
                    "Connect a gateway, or pass `account_id` to ctx.chat.open_session()."
                )

    def _answered_message(self, chat_id: str) -> str | None:
        """What `set_reply` quotes unless told: the message being handled, else the chat's latest."""
        origin = Origin.current()
        if origin and origin.chat_id == chat_id:
            return origin.message_id
        last = self._last_inbound.get(chat_id)
        return last.message_id if last else None

    async def _dispatch(self, message: Message, options: Options, agent_source: str | None) -> Sent:
        if options["set_reply"]:
            quoted = optional_text(options["reply_message_id"]) or self._answered_message(
                message["session_id"]
            )
            message, options = _quoting(message, quoted), options | {"reply_message_id": quoted}
        if options["set_reply"] or not message.get("processed_plain_text"):
            message = {**message, "processed_plain_text": outbound_text(message["raw_message"])}
        if options["typing"]:
            await asyncio.sleep(
                min(_typing_seconds(message) * self.settings.chat.typing_speed, MAX_TYPING_SECONDS)
            )
        try:
            platform_id = await self._deliver(message)
        except SendFailed:
            await self.checkpoints.hook(_AFTER_SEND, message, sent=False, **options)
            raise
        if platform_id:
            message = {**message, "message_id": platform_id}
        if agent_source:
            extras = extras_of(message) | {AGENT_SOURCE: agent_source}
            message = {**message, "message_info": message["message_info"] | {"additional_config": extras}}
        if options["storage_message"]:
            self.history.put(without_bytes(message))
        if options["show_log"] and log.logger.isEnabledFor(DEBUG):
            log.debug("Sent", chat=message["session_id"], message_id=message["message_id"])
        if self.checkpoints.watched(_AFTER_SEND, *_SENT_EVENTS):
            await self.checkpoints.hook(_AFTER_SEND, message, sent=True, **options)
            for event in _SENT_EVENTS:
                with suppress(Stopped):  # It is too late to stop anything.
                    await self.checkpoints.event(event, message)
        return Sent(message, platform_id)

    async def _deliver(self, message: Message) -> str | None:
        if message["platform"] == LOCAL_ROUTE.platform:
            self.local.deliver(message)
            return None
        group_id = group_id_of(message)
        user_id = None if group_id else optional_text(extras_of(message).get(TARGET_USER))
        return await self.gateways.deliver(
            route_of(message), message, lambda plugin_id: self.access.admits(plugin_id, group_id, user_id)
        )


def _charge_if_proactive(root: Cause) -> None:
    """A send is proactive when it began in a plugin's own task, and not in a call from the host."""
    author = root.generation
    if author is None or author.is_running(root.call_id) or author.allowance.proactive_messages.take():
        return
    author.warn("Some of its messages were refused: it sends more than limits.proactive_per_hour.")
    raise SendFailed(
        f"{author.plugin_id} has used up its {author.limits.proactive_per_hour:,} unprompted messages "
        "an hour. The operator can raise limits.proactive_per_hour."
    )


def _quoting(message: Message, quoted_id: str | None) -> Message:
    if not quoted_id:
        raise SendFailed("`set_reply` has no message to quote in this chat. Pass `reply_message_id`.")
    reply = read_segment({"type": "reply", "data": quoted_id}, "reply_message_id")
    others = [segment for segment in message["raw_message"] if segment["type"] != "reply"]
    return {**message, "raw_message": [reply, *others], "reply_to": quoted_id}


def _typing_seconds(message: Message) -> float:
    if message["is_emoji"] or message["is_picture"]:
        return 1.0
    text = message["processed_plain_text"][:1000]
    return 0.15 * (len(text) + len(_CHINESE.findall(text)))
