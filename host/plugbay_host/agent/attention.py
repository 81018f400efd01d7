"""Which messages give the agent a turn."""

import regex

from plugbay_host.settings import Settings
from plugbay_host.store.chats import ChatRecord
from plugbay_host.store.history import Message

# Ten tenths add up to a little less than one.
_WHOLE = 1 - 1e-9


class Attention:
    """In a group, each message earns its talk value, and a whole point buys a turn. Nothing is random."""

    def __init__(self, settings: Settings) -> None:
        self._talk_value = settings.agent.talk_value
        self._adjustments: dict[str, float] = {}
        self._earned: dict[str, float] = {}
        names = [name for name in (settings.bot.nickname, *settings.bot.alias_names) if name.strip()]
        # "Al" is not in "also", but Chinese has no spaces to look for.
        self._names = regex.compile(r"(?i)(?<![a-z0-9])\L<names>(?![a-z0-9])", names=names) if names else None

    def adjustment(self, chat_id: str) -> float:
        return self._adjustments.get(chat_id, 1.0)

    def adjust(self, chat: ChatRecord, value: float) -> None:
        if chat.group_id:
            self._adjustments[chat.id] = max(value, 0.0)

    def talk_value(self, chat_id: str) -> float:
        return self._talk_value * self.adjustment(chat_id)

    def trigger(self, chat: ChatRecord, message: Message) -> str | None:
        """Why this message gives a turn: `private`, `mention` or `frequency`. None if it does not."""
        if not self.adjustment(chat.id):
            return None
        if message["is_notify"]:
            return "mention" if message["is_mentioned"] else None
        if not chat.group_id:
            return "private"
        if self._addresses_bot(message):
            self._earned.pop(chat.id, None)
            return "mention"
        earned = self._earned.get(chat.id, 0.0) + min(self.talk_value(chat.id), 1.0)
        self._earned[chat.id] = earned - (earned >= _WHOLE)
        return "frequency" if earned >= _WHOLE else None

    def _addresses_bot(self, message: Message) -> bool:
        if message["is_mentioned"] or message["is_at"]:
            return True
        for segment in message["raw_message"]:
            data = segment["data"]
            if segment["type"] in ("at", "reply"):
                if message["account_id"] == data.get("target_user_id", data.get("target_message_sender_id")):
                    return True
            elif segment["type"] == "text" and self._names and self._names.search(data):
                return True
        return False
