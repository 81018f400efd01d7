"""A language model that says what a test tells it to."""

import hashlib
from collections import deque
from collections.abc import Sequence
from typing import Any, Self

from plugbay_host.models.items import text_of
from plugbay_host.models.requests import (
    Completion,
    Embeddings,
    ModelFailed,
    Prompt,
    Target,
    Tokens,
    Transcript,
)
from plugbay_host.models.responses import Reply


class ScriptedModel:
    """Each request takes the next step of the script. One that finds none left fails the test."""

    def __init__(self) -> None:
        # The text of each request so far.
        self.prompts: list[str] = []
        self.unscripted: list[str] = []
        self._script: deque[Reply | ModelFailed] = deque()

    def reply(self, *texts: str) -> Self:
        """Answer the next requests, or transcribe the next audio, with these."""
        self._script.extend(Reply.model_validate({"content": text}) for text in texts)
        return self

    def call_tool(self, name: str, /, **arguments: Any) -> Self:
        """Answer the next request by calling a tool."""
        self._script.append(Reply(tool_calls=[{"name": name, "arguments": arguments}]))
        return self

    def fail(self, reason: str = "it is down") -> Self:
        self._script.append(ModelFailed(reason))
        return self

    # What the host calls

    async def generate(self, target: Target, prompt: Prompt) -> Completion:
        text = "\n".join(filter(None, map(text_of, prompt.items)))
        return self._next(text).completion(target, prompt, Tokens())

    async def embed(self, target: Target, texts: Sequence[str]) -> Embeddings:
        """Needs no script: equal texts get equal vectors."""
        digests = (hashlib.sha256(text.encode()).digest() for text in texts)
        return Embeddings([[byte / 128 - 1 for byte in each] for each in digests], Tokens(), target.name)

    async def transcribe(self, target: Target, audio: bytes) -> Transcript:
        return Transcript(str(self._next("[audio]").content), Tokens(), target.name)

    def _next(self, prompt: str) -> Reply:
        self.prompts.append(prompt)
        if not self._script:
            self.unscripted.append(prompt)
            raise ModelFailed("the test has scripted no answer")
        if isinstance(step := self._script.popleft(), ModelFailed):
            raise step
        return step
