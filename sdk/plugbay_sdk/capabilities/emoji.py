"""`ctx.emoji`: the sticker store. A sticker is `{base64, description, emotion, hash}`."""

from dataclasses import KW_ONLY
from typing import Any

from plugbay_sdk.capabilities.base import Getter, Json, Operation
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.shapes import Sticker


class EmojiGetRandom(Getter[list[Sticker]], name="emoji.get_random", key="emojis"):
    """Draw up to `count` different stickers."""

    count: int = 5


class EmojiGetByDescription(Getter[Sticker | None], name="emoji.get_by_description", key="emoji"):
    """Draw one of the stickers nearest to a description."""

    description: str
    limit: int = 5


class EmojiGetAll(Getter[list[Sticker]], name="emoji.get_all", key="emojis"):
    """Give every sticker."""


class EmojiGetCount(Getter[int], name="emoji.get_count", key="count"):
    """Count the stickers."""


class EmojiGetEmotions(Getter[list[str]], name="emoji.get_emotions", key="emotions"):
    """List the emotion tags, sorted."""


class EmojiGetInfo(Getter[dict[str, int]], name="emoji.get_info", key="info"):
    """Give `current_count`, `max_count` and `available_emojis`."""


class EmojiRegister(Operation[Json], name="emoji.register"):
    """Add a sticker. `description` lists its emotions; without it the vision model is asked."""

    emoji_base64: str
    _: KW_ONLY
    description: str = ""

    @classmethod
    def failure(cls, reason: str) -> Any:
        details = dict.fromkeys(("description", "emotions", "replaced", "hash"))
        return {**super().failure(reason), "message": reason, **details}


class EmojiDelete(Operation[Json], name="emoji.delete"):
    """Remove a sticker by its hash."""

    emoji_hash: str
    keep_desc: bool | None = None

    @classmethod
    def failure(cls, reason: str) -> Any:
        return {**super().failure(reason), "message": reason, "hash": None}


class EmojiProxy(Proxy):
    get_random = method(EmojiGetRandom)
    get_by_description = method(EmojiGetByDescription)
    get_all = method(EmojiGetAll)
    get_count = method(EmojiGetCount)
    get_emotions = method(EmojiGetEmotions)
    get_info = method(EmojiGetInfo)
    register_emoji = method(EmojiRegister)
    delete_emoji = method(EmojiDelete)
