"""How chat text appears in a prompt. Only the host can write a frame."""

import html
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Final

from plugbay_host.chat.messages import sender_of
from plugbay_host.models import items
from plugbay_host.models.items import Item
from plugbay_host.store.history import Message

MAX_TEXT: Final = 8000
MAX_ATTRIBUTE: Final = 200

_TAG_START = re.compile(r"<(?=[\W_]{0,16}(?:message|context|summary|intent)\b)", re.IGNORECASE)


def plain(text: str) -> str:
    """Others' text, cut to length and unable to open or close a frame. Code and maths stay readable."""
    if len(text) > MAX_TEXT:
        text = f"{text[:MAX_TEXT]}\n[{len(text) - MAX_TEXT:,} more characters were cut]"
    return _TAG_START.sub("&lt;", text)


def one_line(value: object) -> str:
    return html.escape(" ".join(str(value)[:MAX_ATTRIBUTE].split()))


def frame(tag: str, text: str, **attributes: Any) -> str:
    listed = "".join(f' {name}="{one_line(value)}"' for name, value in attributes.items() if value)
    return f"<{tag}{listed}>\n{plain(text)}"


def frame_message(message: Message) -> str:
    user = sender_of(message)
    quotes = (s["data"]["target_message_id"] for s in message["raw_message"] if s["type"] == "reply")
    has_picture = any(segment["type"] == "image" for segment in message["raw_message"])
    return frame(
        "message",
        message.get("processed_plain_text", "").strip() or ("[picture]" if has_picture else ""),
        msg_id=message["message_id"],
        time=datetime.fromtimestamp(float(message["timestamp"])).strftime("%H:%M:%S"),
        user=user["user_nickname"],
        quote=next(quotes, None),
        group_card=user["user_cardname"],
        is_self_message="true" if is_from_bot(message) else None,
    )


def is_from_bot(message: Message) -> bool:
    return bool(sender_of(message)["user_id"] == message["account_id"])


def without_calls(history: Iterable[Item]) -> Iterator[Item]:
    """For a request that offers no tools, where some servers refuse calls. Their results become notes."""
    for item in history:
        if item["item_type"] == "FunctionCallOutputItem":
            yield items.message("user", frame("context", item["output"], tool=item["tool_name"]))
        elif "parts" in item:
            yield item
