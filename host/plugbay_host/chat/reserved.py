"""`/help` and `/plugin`, which are the host's.

They are read from the message as its gateway gave it, before any hook. So no plugin can put one into an
operator's mouth, or keep an operator from disabling it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Final

from plugbay_host.store.chats import ChatRecord
from plugbay_host.store.history import Message

RESERVED: Final = frozenset(("/help", "/plugin"))


@dataclass(frozen=True, slots=True)
class Asked:
    command: str
    rest: str
    chat: ChatRecord
    user_id: str
    is_local: bool


# Returns the reply, or raises PlugbayError with it.
Answerer = Callable[[Asked], Awaitable[str]]


def reserved_command(message: Message) -> tuple[str, str] | None:
    """The command's name and what follows it. It may come after a quote or an @ of the bot."""
    segments = message["raw_message"]
    for position, segment in enumerate(segments):
        kind, data = segment["type"], segment.get("data", "")
        words = data.split(None, 1) if kind == "text" else []
        if words and words[0] in RESERVED:
            more = (later["data"] for later in segments[position + 1 :] if later["type"] == "text")
            return words[0].removeprefix("/"), "".join((*words[1:], *more)).strip()
        is_lead_in = (
            kind == "reply"
            or (kind == "text" and not words)
            or (kind == "at" and data["target_user_id"] == message["account_id"])
        )
        if not is_lead_in:
            break
    return None
