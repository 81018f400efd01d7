"""What the agent remembers of one chat."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from plugbay_host.agent.framing import frame, frame_message, is_from_bot, plain
from plugbay_host.agent.pictures import picture_hashes
from plugbay_host.chat.messages import extras_of
from plugbay_host.chat.outbound import AGENT_SOURCE
from plugbay_host.models import items
from plugbay_host.models.items import Item
from plugbay_host.settings.agent import AgentSettings
from plugbay_host.store.history import Message

OWN_REPLY: Final = "agent"
# How far past its limits a context may grow while no turn compacts it.
OVERFLOW: Final = 4


@dataclass(slots=True, eq=False)
class Entry:
    """Kept or dropped whole, so that a tool call never loses its answer."""

    items: list[Item]
    # The id of the message, if a reply can quote it.
    message_id: str = ""
    # The hashes of stored pictures, by the id of the message or call that brought them.
    pictures: dict[str, list[str]] = field(default_factory=dict)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = sum(len(items.text_of(item)) + len(str(item.get("tool_call", ""))) for item in self.items)

    @classmethod
    def of_message(cls, message: Message) -> Entry:
        message_id = message["message_id"]
        if extras_of(message).get(AGENT_SOURCE) == OWN_REPLY and is_from_bot(message):
            words = [segment["data"] for segment in message["raw_message"] if segment["type"] == "text"]
            item = items.message(
                "assistant", plain(" ".join(words) or message["processed_plain_text"]) or "…"
            )
        else:
            item = items.message("user", frame_message(message))
        return cls([item], message_id, {message_id: picture_hashes(message["raw_message"])})


class Context:
    def __init__(self, settings: AgentSettings) -> None:
        self.entries: list[Entry] = []
        self.summary = ""
        self._settings = settings
        # Messages that no turn has been shown yet. A running turn does not answer what it did not see.
        self._arrived: list[Entry] = []

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        del self.entries[: self._excess(self.entries, OVERFLOW)]

    def arrive(self, entry: Entry) -> None:
        self._arrived.append(entry)
        del self._arrived[: self._excess(self._arrived, OVERFLOW)]

    def take_in_arrivals(self) -> None:
        self.entries += self._arrived
        self._arrived.clear()
        del self.entries[: self._excess(self.entries, OVERFLOW)]

    def restore(self, earlier: Iterable[Entry]) -> None:
        """Put stored messages in front, except those that are here already."""
        known = {entry.message_id for entry in (*self.entries, *self._arrived)}
        missing = [entry for entry in earlier if entry.message_id not in known]
        self.entries[:0] = missing[self._excess(missing, 0.5) :]

    def to_compact(self) -> list[Entry]:
        """Nothing while it is within its limits; otherwise enough to bring it down to half of them."""
        return self.entries[: self._excess(self.entries, 0.5)] if self._excess(self.entries, 1) else []

    def replace(self, old: list[Entry], summary: str) -> None:
        gone = set(old)
        self.entries = [entry for entry in self.entries if entry not in gone]
        self.summary = summary

    def items(self) -> list[Item]:
        summary = [items.message("user", frame("summary", self.summary))] if self.summary else []
        return summary + [item for entry in self.entries for item in entry.items]

    def find(self, message_id: object) -> Entry | None:
        return next((e for e in reversed(self.entries) if e.message_id and e.message_id == message_id), None)

    def is_latest(self, message_id: str) -> bool:
        later = (entry.message_id for entry in reversed(self.entries + self._arrived))
        return next(filter(None, later), "") == message_id

    def pictures(self, source_id: str) -> list[str]:
        found = (entry.pictures.get(source_id) for entry in reversed(self.entries + self._arrived))
        return next(filter(None, found), [])

    def _excess(self, entries: list[Entry], scale: float) -> int:
        """How many of the oldest must go for the rest to fit. The newest always stays."""
        room = self._settings.context_chars * scale
        for kept, entry in enumerate(reversed(entries)):
            room -= entry.size
            if kept and (room < 0 or kept >= self._settings.context_entries * scale):
                return len(entries) - kept
        return 0
