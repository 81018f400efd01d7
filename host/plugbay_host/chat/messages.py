"""The message dict: one shape for gateways, hooks, commands and history."""

import time
from operator import itemgetter
from typing import Any

from plugbay_host.chat import ids
from plugbay_host.chat.fields import first_text, free_form, optional_text, required_dict, required_text
from plugbay_host.chat.segments import copy_without_bytes, media_segments, read_segments
from plugbay_host.store.chats import ChatRecord
from plugbay_host.store.history import Message
from plugbay_host.store.routes import Route

FLAGS = ("is_mentioned", "is_at", "is_emoji", "is_picture", "is_command", "is_notify")
ACCOUNT_KEYS = ("platform_io_account_id", "account_id", "self_id", "bot_account")
SCOPE_KEYS = ("platform_io_scope", "route_scope", "adapter_scope", "connection_id")
TARGET_GROUP = "platform_io_target_group_id"
TARGET_USER = "platform_io_target_user_id"

_YEAR_9999 = 253_370_764_800
_route_fields = itemgetter(*Route._fields)


def read_message(value: object, field: str = "message") -> Message:
    """Normalise what a plugin gave into a new dict, or raise `BadMessage`. Unknown keys are dropped."""
    given = required_dict(value, field)
    message: Message = {
        "message_id": required_text(given.get("message_id"), f"{field}.message_id"),
        "timestamp": str(_seconds(given.get("timestamp"))),
        "platform": required_text(given.get("platform"), f"{field}.platform").strip().lower(),
        "account_id": first_text(given, "account_id"),
        "scope": first_text(given, "scope"),
        "message_info": _message_info(given.get("message_info"), f"{field}.message_info"),
        "raw_message": read_segments(given.get("raw_message"), f"{field}.raw_message"),
        "session_id": optional_text(given.get("session_id")) or "",
    }
    for flag in FLAGS:
        message[flag] = given.get(flag) is True
    for key in ("reply_to", "processed_plain_text"):
        if isinstance(given.get(key), str):
            message[key] = given[key]
    return message


def without_bytes(message: Message) -> Message:
    """For those who get media by hash only: commands and the database. A copy, if it has any media."""
    if not media_segments(message["raw_message"]):
        return message
    return {**message, "raw_message": copy_without_bytes(message["raw_message"])}


def route_of(message: Message) -> Route:
    return Route(*_route_fields(message))


def sender_of(message: Message) -> dict[str, Any]:
    user: dict[str, Any] = message["message_info"]["user_info"]
    return user


def group_id_of(message: Message) -> str | None:
    group = message["message_info"]["group_info"]
    return group["group_id"] if group else None


def extras_of(message: Message) -> dict[str, Any]:
    extras: dict[str, Any] = message["message_info"]["additional_config"]
    return extras


def display_name(user: dict[str, Any]) -> str:
    return user["user_cardname"] or user["user_nickname"] or user["user_id"] or ""


def chat_id_of(message: Message) -> str:
    return ids.seen_chat_id(*_route_fields(message), group_id_of(message), sender_of(message)["user_id"])


def chat_of(message: Message) -> ChatRecord:
    """The chat in which an inbound message was written."""
    members = message["message_info"]["group_info"] or sender_of(message)
    return ChatRecord(chat_id_of(message), *_route_fields(message), **members)


def _seconds(value: Any) -> float:
    try:
        seconds = -1 if value is None else float(value)
    except TypeError, ValueError:
        return time.time()
    return seconds if 0 <= seconds < _YEAR_9999 else time.time()


def _message_info(value: object, field: str) -> dict[str, Any]:
    given = required_dict(value, field)
    user = required_dict(given.get("user_info"), f"{field}.user_info")
    group = given.get("group_info") or None
    if group:
        group = required_dict(group, f"{field}.group_info")
        group = {
            "group_id": required_text(group.get("group_id"), f"{field}.group_info.group_id"),
            "group_name": optional_text(group.get("group_name")) or "",
        }
    extras = required_dict(given.get("additional_config") or {}, f"{field}.additional_config")
    return {
        "user_info": {
            "user_id": required_text(user.get("user_id"), f"{field}.user_info.user_id"),
            "user_nickname": required_text(user.get("user_nickname"), f"{field}.user_info.user_nickname"),
            "user_cardname": optional_text(user.get("user_cardname")),
        },
        "group_info": group,
        "additional_config": dict(free_form(extras, f"{field}.additional_config")),
    }
