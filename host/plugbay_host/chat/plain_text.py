"""A message as plain text. The Chinese strings are values that plugins match on."""

from dataclasses import dataclass
from typing import Any

from plugbay_host.chat import ids
from plugbay_host.chat.fields import first_text
from plugbay_host.chat.messages import display_name, group_id_of, sender_of
from plugbay_host.chat.segments import Segment
from plugbay_host.store.history import History, Message
from plugbay_host.store.persons import Persons

# A quote holds the quote before it, so a chain of replies would otherwise grow without end.
MAX_QUOTE = 500

_INBOUND_MEDIA = {"image": "", "emoji": "[表情包]", "voice": "[语音消息]"}
_OUTBOUND_MEDIA = {"image": "[图片]", "emoji": "[表情]", "voice": "[语音]"}
_FILE_LABELS = {"size": "大小", "mime_type": "类型", "url": "链接", "file_id": "文件ID"}
_VOICE_CAPTION = {"type": "text", "data": "[voice]"}


def outbound_text(segments: list[Segment]) -> str:
    return " ".join(filter(None, map(_outbound_part, segments)))


@dataclass(slots=True)
class Wording:
    """An inbound message's plain text, segment by segment."""

    segments: list[Segment]
    parts: list[str]

    @property
    def text(self) -> str:
        return " ".join(self.parts)

    def command_texts(self, text: str, bot_account: str | None) -> list[str]:
        """Where to look for a command in `text`, which is this text or a hook's edit of it.

        Quotes are cut out, so that replying to a command does not run it. After a quote or
        an @ of the bot, the rest is offered too, so that `^/command` matches there.
        """
        quotes, mentions = [], []
        for position, segment in enumerate(self.segments):
            if segment["type"] == "reply":
                quotes.append(self.parts[position])
            elif segment["type"] == "at" and segment["data"]["target_user_id"] == bot_account:
                mentions.append(self.parts[position])
        if not quotes and not mentions:
            return [text]
        if text == self.text:
            pairs = zip(self.segments, self.parts, strict=True)
            text = " ".join("" if segment["type"] == "reply" else part for segment, part in pairs)
        else:
            for quote in quotes:
                text = text.replace(f"{quote} ", " ", 1)
        rest = unquoted = text.lstrip()
        for mention in mentions:
            rest = rest.removeprefix(mention).lstrip()
        return list(dict.fromkeys([text, unquoted, rest])) if unquoted else []


class InboundText:
    """Words an inbound message, filling in the names and quotes that its gateway left out."""

    def __init__(self, history: History, persons: Persons, bot_nickname: str) -> None:
        self._history = history
        self._persons = persons
        self._bot_nickname = bot_nickname

    async def word(self, message: Message) -> Wording:
        """Set `processed_plain_text`. What was looked up is also written to the segments."""
        segments = message["raw_message"]
        if _VOICE_CAPTION in segments and any(segment["type"] == "voice" for segment in segments):
            segments[:] = [segment for segment in segments if segment != _VOICE_CAPTION]
        wording = Wording(segments, [await self._part(segment, message, 1) for segment in segments])
        message["processed_plain_text"] = wording.text
        return wording

    async def _part(self, segment: Segment, message: Message, depth: int) -> str:
        kind, data = segment["type"], segment["data"]
        match kind:
            case "image" | "emoji" | "voice":
                segment["data"] = description = data or _INBOUND_MEDIA[kind]
                return description
            case "at":
                await self._name_target(data, message)
            case "reply":
                return data["target_message_content"] or await self._quote(data, message["session_id"])
            case "forward":
                lines = []
                for node in data:
                    parts = [await self._part(inner, message, depth + 1) for inner in node["content"]]
                    lines.append(f"{'--' * depth} 【{display_name(node)}】: {' '.join(parts)}")
                return "\n".join(["【合并转发消息: ", *lines, "】"])
            case "dict":
                return _card_text(data) or f"[{first_text(data, 'type') or 'dict'}]"
        return _outbound_part(segment)

    async def _name_target(self, target: dict[str, Any], message: Message) -> None:
        if target["target_user_nickname"] or target["target_user_cardname"]:
            return
        if target["target_user_id"] == message["account_id"]:
            target["target_user_nickname"] = self._bot_nickname
            return
        person = ids.person_id(message["platform"], target["target_user_id"])
        names = await self._persons.names(person, group_id_of(message))
        target["target_user_nickname"], target["target_user_cardname"] = names

    async def _quote(self, target: dict[str, Any], chat_id: str) -> str:
        quoted = await self._history.find(target["target_message_id"], chat_id)
        if quoted is None:
            return "[回复了一条消息，但原消息已无法访问]"
        sender, text = sender_of(quoted), quoted.get("processed_plain_text", "")[:MAX_QUOTE]
        target.update(
            target_message_content=text,
            target_message_sender_id=sender["user_id"],
            target_message_sender_nickname=sender["user_nickname"],
            target_message_sender_cardname=sender["user_cardname"],
        )
        return f"[回复了{display_name(sender)}的消息: {text}]"


def _outbound_part(segment: Segment) -> str:
    kind, data = segment["type"], segment["data"]
    match kind:
        case "text":
            return str(data)
        case "image" | "emoji" | "voice":
            return data or _OUTBOUND_MEDIA[kind]
        case "at":
            name = data["target_user_cardname"] or data["target_user_nickname"] or data["target_user_id"]
            return f"@{name}"
        case "reply":
            return data["target_message_content"] or "[回复消息]"
        case "file":
            labelled = [f"{label}: {data[key]}" for key, label in _FILE_LABELS.items() if key in data]
            return f"[文件] {'，'.join(filter(None, [data.get('name'), *labelled]))}".rstrip()
        case "dict":
            return f"[{first_text(data, 'type') or '自定义'}消息]"
    return ""


def _card_text(data: dict[str, Any]) -> str | None:
    if data.get("type") != "json":
        return None
    return first_text(data["data"] if isinstance(data.get("data"), dict) else data, "text", "prompt")
