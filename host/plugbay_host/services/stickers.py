"""The sticker store: pictures with a description, whose comma-separated parts are their emotion tags."""

import hashlib
import random
import re
import time
from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import anyio

from plugbay_host.chat.attachments import from_base64, to_base64
from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger
from plugbay_host.models import items
from plugbay_host.models.service import Models
from plugbay_host.routing.hooks import Hooks
from plugbay_host.services.pictures import picture_format
from plugbay_host.services.terms import index_terms
from plugbay_host.settings.services import EmojiSettings
from plugbay_host.store.database import Database
from plugbay_host.store.media import Media

log = get_logger()

MAX_STICKER_BYTES = 10 << 20
MAX_ANSWER_BYTES = 45 << 20
MAX_DESCRIPTION_CHARACTERS = 500
NEAREST = 10

_ASK_FOR_TAGS = "这是一张聊天表情包。用三到五个简短的词写出它表达的情绪，用逗号分隔，不要写别的。"


@dataclass(frozen=True, slots=True)
class Sticker:
    digest: str
    description: str
    size: int
    added: float
    uses: int = 0
    present: bool = True

    @property
    def emotions(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, re.split("[,，、；;\n]", self.description)))))


class Added(NamedTuple):
    sticker: Sticker
    is_new: bool
    replaced_another: bool = False


class Stickers:
    def __init__(self, settings: EmojiSettings, database: Database, hooks: Hooks, models: Models) -> None:
        self.max_count = settings.max_count
        self._replace_when_full = settings.replace_when_full
        self._database = database
        self._hooks = hooks
        self._models = models
        self._files = Media(database.path.with_name("stickers"))
        self._known = {row[0]: Sticker(*row) for row in database.read_at_start("SELECT * FROM stickers")}
        self._changing = anyio.Lock()

    def all(self) -> list[Sticker]:
        return [sticker for sticker in self._known.values() if sticker.present]

    def nearest(self, description: str, count: int = NEAREST) -> list[Sticker]:
        """Those that share the most terms with the description, and over half as many as the best."""
        wanted = _terms(description[:MAX_DESCRIPTION_CHARACTERS])
        shared = {sticker: len(wanted & _terms(sticker.description)) for sticker in self.all()}
        least = max(shared.values(), default=0) / 2
        near = [sticker for sticker in shared if shared[sticker] > least]
        return sorted(near, key=lambda sticker: (-shared[sticker], sticker.uses))[:count]

    def draw(self, description: str) -> Sticker | None:
        near = self.nearest(description)
        return self._use(random.choice(near)) if near else None

    async def select(self, chat_id: str, emotion: str, reasoning: str = "") -> Sticker:
        """Choose a sticker for the agent to send. Hooks may steer or stop the choice."""
        asked = await self._fire_selection(
            "before_select",
            {"stream_id": chat_id, "requested_emotion": emotion, "reasoning": reasoning}
            | {"context_texts": [], "sample_size": NEAREST, "abort_message": "No sticker was sent."},
        )
        emotion, size = str(asked["requested_emotion"]), asked["sample_size"]
        near = self.nearest(emotion, size if isinstance(size, int) and size > 0 else NEAREST)
        drawn = random.choice(near) if near else None
        chosen = await self._fire_selection(
            "after_select",
            asked
            | {
                "selected_emoji": self._for_hooks(drawn) if drawn else None,
                "selected_emoji_hash": drawn.digest if drawn else "",
                "matched_emotion": next(iter(drawn.emotions), "") if drawn else "",
            },
        )
        digest, picked = chosen["selected_emoji_hash"], chosen["selected_emoji"]
        if digest == (drawn.digest if drawn else ""):
            digest = picked.get("file_hash") if isinstance(picked, dict) else None
        if not ((sticker := self._known.get(str(digest))) and sticker.present):
            raise PlugbayError(f"No sticker fits {emotion[:100]!r}.")
        return self._use(sticker)

    async def encoded(self, stickers: list[Sticker]) -> dict[Sticker, str]:
        """The base64 of each, without those whose file has gone."""
        if sum(sticker.size for sticker in stickers) > MAX_ANSWER_BYTES:
            raise PlugbayError(
                f"These stickers are over {MAX_ANSWER_BYTES >> 20} MiB together. Ask for fewer."
            )
        return await anyio.to_thread.run_sync(
            lambda: {each: to_base64(file) for each in stickers if (file := self._files.get(each.digest))}
        )

    async def add(self, encoded: str, description: str, charged_to: str) -> Added:
        """Without a description it gets the one it had before, else one from the vision model, if any."""
        if len(encoded) * 3 // 4 > MAX_STICKER_BYTES:
            raise PlugbayError(f"A sticker is at most {MAX_STICKER_BYTES >> 20} MiB. Make it smaller.")
        content, digest = await anyio.to_thread.run_sync(_decoded, encoded)
        kind = picture_format(content)
        if (known := self._known.get(digest)) and known.present:
            return Added(known, is_new=False)
        self._to_replace()  # Fail before a model is paid for.
        description = description or (known.description if known else "")
        description = description or await self._describe(kind, content, charged_to)
        sticker = await self._reviewed(Sticker(digest, description.strip(), len(content), time.time()), kind)
        async with self._changing:
            if (known := self._known.get(digest)) and known.present:  # Added while the model was at work.
                return Added(known, is_new=False)
            if replaced := self._to_replace():
                await self._delete(replaced, keep_description=False)
            await anyio.to_thread.run_sync(self._files.put, content)
            await self._store(sticker)
        return Added(sticker, is_new=True, replaced_another=replaced is not None)

    async def delete(self, digest: str, keep_description: bool | None) -> bool:
        """Returns whether the description was kept, which by default it is."""
        async with self._changing:
            if not ((sticker := self._known.get(digest)) and sticker.present):
                raise PlugbayError("No sticker has that hash. It is the SHA-256 of the picture, in hex.")
            keep = bool(sticker.description) if keep_description is None else keep_description
            await self._delete(sticker, keep)
        return keep

    async def _describe(self, kind: str, content: bytes, charged_to: str) -> str:
        if not self._models.configured("vlm"):
            return ""
        picture = [kind, await anyio.to_thread.run_sync(to_base64, content)]
        try:
            prompt = [items.message("user", [_ASK_FOR_TAGS, picture])]
            return (await self._models.generate(prompt, task="vlm", charged_to=charged_to)).text
        except PlugbayError as error:  # One model often serves every task, and may be unable to see.
            log.warning("A sticker is stored without a description", error=str(error))
            return ""

    async def _reviewed(self, sticker: Sticker, kind: str) -> Sticker:
        fired = await self._hooks.fire(
            "emoji.register.after_build_description",
            {"emoji": self._for_hooks(sticker), "description": sticker.description, "image_format": kind},
        )
        description = str(fired.kwargs["description"] or "").strip()
        if fired.aborted or (sticker.description and not description):
            raise PlugbayError("A hook on emoji.register.after_build_description refused the sticker.")
        return replace(sticker, description=description[:MAX_DESCRIPTION_CHARACTERS])

    async def _fire_selection(self, moment: str, payload: dict[str, Any]) -> dict[str, Any]:
        fired = await self._hooks.fire(f"emoji.maisaka.{moment}", payload)
        if fired.aborted:
            raise PlugbayError(str(fired.kwargs["abort_message"]))
        return fired.kwargs

    def _to_replace(self) -> Sticker | None:
        if len(stickers := self.all()) < self.max_count:
            return None
        if not self._replace_when_full:
            raise PlugbayError(f"There are {self.max_count} stickers (emoji.max_count). Delete one first.")
        return min(stickers, key=lambda sticker: (sticker.uses, sticker.added))

    def _use(self, sticker: Sticker) -> Sticker:
        sticker = self._known[sticker.digest] = replace(sticker, uses=sticker.uses + 1)
        self._database.defer("UPDATE stickers SET uses = uses + 1 WHERE digest = ?", (sticker.digest,))
        return sticker

    async def _store(self, sticker: Sticker) -> None:
        await self._database.write("REPLACE INTO stickers VALUES (?, ?, ?, ?, ?, ?)", astuple(sticker))
        self._known[sticker.digest] = sticker

    async def _delete(self, sticker: Sticker, keep_description: bool) -> None:
        if keep_description:
            await self._store(replace(sticker, present=False))
        else:
            await self._database.write("DELETE FROM stickers WHERE digest = ?", (sticker.digest,))
            del self._known[sticker.digest]
        await anyio.to_thread.run_sync(self._files.path(sticker.digest).unlink, True)

    def _for_hooks(self, sticker: Sticker) -> dict[str, Any]:
        return {
            "file_hash": sticker.digest,
            "file_name": sticker.digest,
            "full_path": str(self._files.path(sticker.digest)),
            "description": sticker.description,
            "emotions": sticker.emotions,
            "query_count": sticker.uses,
        }


def _decoded(encoded: str) -> tuple[bytes, str]:
    content = from_base64(encoded.rpartition("base64,")[2])
    return content, hashlib.sha256(content).hexdigest()


@lru_cache(maxsize=8192)
def _terms(description: str) -> frozenset[str]:
    return frozenset(index_terms(description))
