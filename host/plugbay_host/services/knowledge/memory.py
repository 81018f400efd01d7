"""Searching and saving, with the hooks around both and the embedding model behind them."""

import asyncio
import time
from collections import defaultdict

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger
from plugbay_host.models.allowance import LimitReached
from plugbay_host.models.requests import EMBEDDING_BATCH, ModelFailed
from plugbay_host.models.service import Models
from plugbay_host.routing.hooks import Hooks
from plugbay_host.runtime.background import Background
from plugbay_host.services.knowledge.index import CANDIDATES, Index, Passage, Scope

log = get_logger()

MAX_QUERY_CHARACTERS = 2000
EMBED_QUERY_SECONDS = 8.0
CATCH_UP_SECONDS = 2.0
REST_SECONDS = 60.0
# The usual constant of reciprocal rank fusion: it keeps one list's top place from deciding alone.
_FUSION = 60


class Memory:
    def __init__(self, index: Index, hooks: Hooks, models: Models, background: Background) -> None:
        self._index = index
        self._hooks = hooks
        self._background = background
        self._models = models
        self._resting_until = 0.0
        self._embedding: asyncio.Task[None] | None = None
        # The id up to which every passage has been offered to the model.
        self._offered = 0

    @property
    def is_in_use(self) -> bool:
        """Whether anything has ever been stored."""
        return self._index.path.exists()

    async def search(self, query: str, limit: int, scope: Scope, payer: str = "memory") -> list[str]:
        """The best passages. If the embedding model fails, words alone decide."""
        asked = await self._hooks.fire(
            "memory.search.before", {"session_id": scope.chat_id, "query": query, "limit": limit}
        )
        if asked.aborted:
            return []
        match asked.kwargs:
            case {"query": str(query), "limit": int(limit)}:
                pass
        query = query[:MAX_QUERY_CHARACTERS]
        results: list[str] = []
        if query.strip() and self.is_in_use:
            rankings = await self._index.by_words(query, scope), await self._by_meaning(query, scope, payer)
            results = _fuse(*rankings)[: max(0, min(limit, CANDIDATES))]
        found = await self._hooks.fire(
            "memory.search.after", {"session_id": scope.chat_id, "query": query, "results": results}
        )
        changed = found.kwargs["results"]
        return [each for each in changed if isinstance(each, str)] if isinstance(changed, list) else results

    async def save(self, text: str, source: str, chat_id: str, person_id: str = "") -> int:
        """With an empty `chat_id`, every chat can find it."""
        [memory_id] = await self._index.add(source, [text], chat_id, person_id)
        await self._hooks.fire(
            "memory.written", {"session_id": chat_id, "memory_id": memory_id, "text": text, "source": source}
        )
        return memory_id

    async def purge(self, plugin_id: str) -> None:
        if self.is_in_use:
            await self._index.remove(f"plugin:{plugin_id}")

    async def close(self) -> None:
        if self._embedding:
            self._embedding.cancel()
            await asyncio.wait([self._embedding])

    async def _by_meaning(self, query: str, scope: Scope, payer: str) -> list[Passage]:
        if not self._models.configured("embedding") or time.monotonic() < self._resting_until:
            return []
        try:
            with anyio.fail_after(EMBED_QUERY_SECONDS):
                [vector] = await self._vectors([query], payer, scope.chat_id)
        except LimitReached:
            return []
        except (PlugbayError, TimeoutError) as error:
            self._resting_until = time.monotonic() + REST_SECONDS
            log.warning("Memory was searched by words alone", error=str(error) or "The model was too slow.")
            return []
        # By the provider's name for the model: the operator's may come to stand for another.
        space = f"{self._models.first_choice('embedding').model_id}/{len(vector)}"
        if self._embedding is None or self._embedding.done():
            self._embedding = self._background.spawn(self._catch_up(space))
            await asyncio.wait([self._embedding], timeout=CATCH_UP_SECONDS)
        return await self._index.by_meaning(space, vector, scope)

    async def _vectors(self, texts: list[str], payer: str = "memory", chat_id: str = "") -> list[list[float]]:
        """Never from a spare model, whose vectors could be compared only after embedding everything again."""
        model = self._models.first_choice("embedding").name
        return (await self._models.embed(texts, model=model, charged_to=payer, session_id=chat_id)).vectors

    async def _catch_up(self, space: str) -> None:
        """Embed the passages that are new, or were embedded by another model."""
        try:
            last = await self._index.last_id()
            while batch := await self._index.not_embedded(space, self._offered, EMBEDDING_BATCH):
                await self._embed(space, batch)
                self._offered = batch[-1].id
            self._offered = max(last, self._offered)
        except PlugbayError as error:
            log.warning("Some passages have no embedding yet; the next search tries again", error=str(error))

    async def _embed(self, space: str, batch: list[Passage]) -> None:
        """A passage that the model refuses, such as one too long for it, holds up no other."""
        try:
            vectors = await self._vectors([each.text for each in batch])
        except ModelFailed as error:
            await self._vectors(["test"])  # Raises if the fault is the model's, and not the text's.
            if len(batch) == 1:
                log.warning("A passage is found by its words alone", source=batch[0].source, error=str(error))
                return
            for passage in batch:
                await self._embed(space, [passage])
        else:
            await self._index.set_vectors(space, dict(zip((each.id for each in batch), vectors, strict=True)))


def _fuse(*rankings: list[Passage]) -> list[str]:
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for place, text in enumerate(dict.fromkeys(passage.text for passage in ranking)):
            scores[text] += 1 / (_FUSION + place)
    return sorted(scores, key=scores.__getitem__, reverse=True)
