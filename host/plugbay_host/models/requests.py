"""What passes between `Models` and a client: the built-in one, or a provider plugin."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Final, Protocol

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field

from plugbay_host.errors import PlugbayError
from plugbay_host.models.items import Item, reasoning_in, text_in
from plugbay_host.models.parts import Json
from plugbay_host.models.tool_calls import ToolCall
from plugbay_host.settings.models import ModelSettings, ProviderSettings

# OpenAI takes 2,048 inputs at once, but Alibaba's DashScope only 10.
EMBEDDING_BATCH: Final = 10


class ModelFailed(PlugbayError):
    """No model gave an answer."""


@dataclass(frozen=True, slots=True)
class Target:
    """One model at one provider, under the operator's names."""

    name: str
    model: ModelSettings
    provider: ProviderSettings

    @property
    def model_id(self) -> str:
        return self.model.id or self.name

    def cost(self, tokens: Tokens) -> float:
        prices = self.model
        return (tokens.prompt_tokens * prices.price_in + tokens.completion_tokens * prices.price_out) / 1e6

    def api_key(self) -> str:
        variable = self.provider.api_key_env
        key = (os.environ.get(variable, "") if variable else self.provider.api_key.get_secret_value()).strip()
        if variable and not key:
            raise ModelFailed(f"the environment variable {variable} is not set. Set it and restart Plugbay")
        if not (key.isascii() and key.isprintable()):
            raise ModelFailed("its API key has a line break or a character that is not ASCII. Copy it again")
        return key


@dataclass(frozen=True, slots=True)
class Prompt:
    items: Sequence[Item]
    tools: list[Json]
    temperature: float | None
    max_tokens: int | None


def _count(value: Any) -> int:
    """An odd count must neither lose a good answer nor win back a plugin's allowance."""
    return int(value) if isinstance(value, int | float) and 0 < value < 2**31 else 0


_Count = Annotated[int, BeforeValidator(_count)]


class Tokens(BaseModel, frozen=True, defer_build=True):
    """The `usage` of a response. A transcription's has other names."""

    prompt_tokens: _Count = Field(default=0, validation_alias=AliasChoices("prompt_tokens", "input_tokens"))
    completion_tokens: _Count = Field(
        default=0, validation_alias=AliasChoices("completion_tokens", "output_tokens")
    )
    reported_total: _Count = Field(default=0, validation_alias=AliasChoices("total_tokens", "reported_total"))
    cached: _Count = Field(
        default=0,
        validation_alias=AliasChoices(
            "prompt_cache_hit_tokens", AliasPath("prompt_tokens_details", "cached_tokens"), "cached"
        ),
    )

    @property
    def total_tokens(self) -> int:
        return max(self.reported_total, self.prompt_tokens + self.completion_tokens)

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(**{name: count + getattr(other, name) for name, count in self})

    def counts(self) -> dict[str, int]:
        """Under the names that plugins know."""
        return {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
            "total_tokens": self.total_tokens,
            "prompt_cache_hit_tokens": self.cached,
            "prompt_cache_miss_tokens": max(self.prompt_tokens - self.cached, 0),
        }


@dataclass(frozen=True, slots=True)
class Completion:
    # The output: reasoning, message and calls, with one `logical_turn_id`.
    items: list[Item]
    # One for each call item. A call with an `error` has empty arguments, and should not be run.
    tool_calls: list[ToolCall]
    tokens: Tokens
    model_name: str
    finish_reason: str | None = None

    @property
    def truncated(self) -> bool:
        """Whether a token limit ended it. The later names are Mistral's and Zhipu's."""
        return self.finish_reason in ("length", "model_length", "model_context_window_exceeded")

    @property
    def text(self) -> str:
        return text_in(self.items)

    @property
    def reasoning(self) -> str:
        return reasoning_in(self.items)


@dataclass(frozen=True, slots=True)
class Embeddings:
    vectors: list[list[float]]
    tokens: Tokens
    # Vectors of different models cannot be compared.
    model_name: str


@dataclass(frozen=True, slots=True)
class Transcript:
    text: str
    tokens: Tokens
    model_name: str


class Client(Protocol):
    """Each method raises a PlugbayError, or a ValidationError for an answer of the wrong shape."""

    async def generate(self, target: Target, prompt: Prompt) -> Completion: ...

    async def embed(self, target: Target, texts: Sequence[str]) -> Embeddings: ...

    async def transcribe(self, target: Target, audio: bytes) -> Transcript: ...
