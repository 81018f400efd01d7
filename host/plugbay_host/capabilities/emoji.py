"""`ctx.emoji`: the sticker store."""

import random

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.runtime.generation import Generation
from plugbay_host.services.stickers import Sticker, Stickers
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.emoji import (
    EmojiDelete,
    EmojiGetAll,
    EmojiGetByDescription,
    EmojiGetCount,
    EmojiGetEmotions,
    EmojiGetInfo,
    EmojiGetRandom,
    EmojiRegister,
)


def provide(capabilities: Capabilities, stickers: Stickers) -> None:
    async def with_pictures(chosen: list[Sticker]) -> list[Json]:
        return [
            {
                "base64": encoded,
                "description": sticker.description,
                "emotion": next(iter(sticker.emotions), ""),
                "hash": sticker.digest,
            }
            for sticker, encoded in (await stickers.encoded(chosen)).items()
        ]

    @capabilities.provides(EmojiGetRandom)
    async def get_random(call: EmojiGetRandom, caller: Generation) -> list[Json]:
        every = stickers.all()
        return await with_pictures(random.sample(every, max(0, min(call.count, len(every)))))

    @capabilities.provides(EmojiGetByDescription)
    async def get_by_description(call: EmojiGetByDescription, caller: Generation) -> Json | None:
        drawn = stickers.draw(call.description)
        return next(iter(await with_pictures([drawn])), None) if drawn else None

    @capabilities.provides(EmojiGetAll)
    async def get_all(call: EmojiGetAll, caller: Generation) -> list[Json]:
        return await with_pictures(stickers.all())

    @capabilities.provides(EmojiGetCount)
    async def get_count(call: EmojiGetCount, caller: Generation) -> int:
        return len(stickers.all())

    @capabilities.provides(EmojiGetEmotions)
    async def get_emotions(call: EmojiGetEmotions, caller: Generation) -> list[str]:
        return sorted({emotion for sticker in stickers.all() for emotion in sticker.emotions})

    @capabilities.provides(EmojiGetInfo)
    async def get_info(call: EmojiGetInfo, caller: Generation) -> dict[str, int]:
        count = len(stickers.all())
        return {"current_count": count, "max_count": stickers.max_count, "available_emojis": count}

    @capabilities.provides(EmojiRegister)
    async def register(call: EmojiRegister, caller: Generation) -> Json:
        sticker, is_new, replaced = await stickers.add(call.emoji_base64, call.description, caller.plugin_id)
        return {
            "message": "The sticker was added." if is_new else "The sticker was already there.",
            "description": sticker.description,
            "emotions": sticker.emotions,
            "replaced": replaced,
            "hash": sticker.digest if is_new else None,
        }

    @capabilities.provides(EmojiDelete)
    async def delete(call: EmojiDelete, caller: Generation) -> Json:
        kept = await stickers.delete(call.emoji_hash, call.keep_desc)
        return {"message": "The sticker was deleted.", "hash": call.emoji_hash, "keep_desc": kept}
