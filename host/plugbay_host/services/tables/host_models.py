"""The host's tables under the names and columns that plugins know."""

from datetime import datetime
from typing import Any

import msgpack
from pydantic_core import from_json

from plugbay_host.errors import PlugbayError
from plugbay_host.services.tables.view import Column


def _seconds(moment: Any) -> float:
    try:
        return (moment if isinstance(moment, datetime) else datetime.fromisoformat(moment)).timestamp()
    except TypeError, ValueError:
        raise PlugbayError("A filter on a time takes a datetime or its ISO text.") from None


def _time(sql: str) -> Column:
    return Column(sql, lambda seconds: datetime.fromtimestamp(seconds).isoformat(), _seconds)


def _same(*names: str) -> dict[str, Column]:
    return {name: Column(name) for name in names}


def _in_message(path: str) -> str:
    return f"json_extract(message, '$.{path}')"


def _text(path: str) -> Column:
    """The cast makes a filter of 42 match the id '42', as it does on a real column."""
    return Column(f"CAST({_in_message(path)} AS TEXT)")


_PERSON_INFO = {
    "id": Column("rowid"),
    "person_id": Column("id"),
    "is_known": Column("true", bool),
    "person_name": Column("name"),
    "name_reason": Column("NULL"),
    **_same("platform", "user_id"),
    "user_nickname": Column("nickname"),
    "group_cardname": Column(
        "(SELECT json_group_array(json_object('group_id', group_id, 'group_cardname', cardname)) "
        "FROM cardnames WHERE person_id = persons.id)"
    ),
    "memory_points": Column("'[]'"),
    "know_counts": Column("abs(1)"),  # In ORDER BY, a bare number would be a position.
    "first_known_time": _time("first_seen"),
    "last_known_time": _time("last_seen"),
}

_MESSAGES = {
    **_same("id", "message_id"),
    "timestamp": _time("timestamp"),
    "received_at": _time("timestamp"),
    "session_id": Column("chat_id"),
    **{name: _text(name) for name in ("platform", "account_id", "scope", "reply_to", "processed_plain_text")},
    **{
        name: _text(f"message_info.user_info.{name}")
        for name in ("user_id", "user_nickname", "user_cardname")
    },
    **{name: _text(f"message_info.group_info.{name}") for name in ("group_id", "group_name")},
    **{
        name: Column(_in_message(name), bool)
        for name in ("is_mentioned", "is_at", "is_emoji", "is_picture", "is_command", "is_notify")
    },
    "raw_content": Column(_in_message("raw_message"), lambda segments: msgpack.packb(from_json(segments))),
    "additional_config": Column(_in_message("message_info.additional_config")),
    "reply_frequency": Column("NULL"),
}

_CHAT_SESSION = {
    "id": Column("rowid"),
    "session_id": Column("id"),
    "created_timestamp": _time("created"),
    "last_active_timestamp": _time("last_active"),
    **_same("platform", "account_id", "scope", "group_id", "group_name"),
    **_same("user_id", "user_nickname", "user_cardname"),
}

_MODEL_USAGE = {
    "timestamp": _time("timestamp"),
    **_same("id", "model_name", "model_assign_name", "model_api_provider_name", "session_id", "task_name"),
    **_same("request_type", "time_cost", "cost", "prompt_tokens", "completion_tokens", "total_tokens"),
    **_same("prompt_cache_hit_tokens", "prompt_cache_miss_tokens"),
}

HOST_MODELS = {
    "PersonInfo": ("persons", _PERSON_INFO),
    "Messages": ("messages", _MESSAGES),
    "ChatSession": ("chats", _CHAT_SESSION),
    "ModelUsage": ("model_usage", _MODEL_USAGE),
}
