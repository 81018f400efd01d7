"""Models behind an OpenAI-compatible API.

Retries are the `openai` library's: lost connections, 408, 409, 429 and 5xx, with backoff and Retry-After.
"""

import asyncio
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final
from urllib.parse import urlsplit

import anyio
from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from plugbay_host.models.items import to_messages
from plugbay_host.models.parts import Json
from plugbay_host.models.requests import (
    Completion,
    Embeddings,
    ModelFailed,
    Prompt,
    Target,
    Tokens,
    Transcript,
)
from plugbay_host.models.responses import Metered, Reply, Vector

if TYPE_CHECKING:
    from openai import AsyncOpenAI

# OpenAI takes 2,048 inputs at once, but Alibaba's DashScope only 10.
EMBEDDING_BATCH: Final = 10
_CONNECT_SECONDS: Final = 10.0
_LOOPBACK: Final = ("localhost", "127.0.0.1", "::1")
_SENT_HEADERS: Final = frozenset(
    ("host", "accept", "accept-encoding", "content-type", "content-length", "transfer-encoding", "user-agent")
)
# Transcription APIs go by the file's extension.
_AUDIO_SIGNATURES: Final = {b"RIFF": "wav", b"OggS": "ogg", b"fLaC": "flac", b"\x1aE\xdf\xa3": "webm"}


class _Choice(BaseModel, defer_build=True):
    message: Reply


class _Completed(Metered):
    choices: list[_Choice] = Field(min_length=1)


class _Embedding(BaseModel, defer_build=True):
    index: int = 0
    embedding: Vector


class _Embedded(Metered):
    data: list[_Embedding]


class _Transcribed(Metered):
    text: str


class OpenAiClient:
    def __init__(self) -> None:
        self._by_provider: dict[str, AsyncOpenAI] = {}
        self._opening = asyncio.Lock()

    async def close(self) -> None:
        while self._by_provider:
            await self._by_provider.popitem()[1].close()

    async def generate(self, target: Target, prompt: Prompt) -> Completion:
        optional = {
            "tools": prompt.tools or None,
            "temperature": prompt.temperature,
            _max_tokens_parameter(target): prompt.max_tokens,
        }
        body = {name: value for name, value in optional.items() if value is not None}
        body["messages"] = [_message(each, bool(prompt.tools)) for each in to_messages(prompt.items)]
        answer = _Completed.model_validate(await self._post(target, "/chat/completions", body))
        return answer.choices[0].message.completion(target, prompt, answer.usage)

    async def embed(self, target: Target, texts: Sequence[str]) -> Embeddings:
        vectors, tokens = [], Tokens()
        for start in range(0, len(texts), EMBEDDING_BATCH):
            batch = list(texts[start : start + EMBEDDING_BATCH])
            body = {"input": batch, "encoding_format": "float"}
            answer = _Embedded.model_validate(await self._post(target, "/embeddings", body))
            if len(answer.data) != len(batch):
                raise ModelFailed(f"it gave {len(answer.data)} embeddings for {len(batch)} texts")
            vectors += [each.embedding for each in sorted(answer.data, key=lambda each: each.index)]
            tokens += answer.usage
        return Embeddings(vectors, tokens, target.name)

    async def transcribe(self, target: Target, audio: bytes) -> Transcript:
        extension = "m4a" if audio[4:8] == b"ftyp" else _AUDIO_SIGNATURES.get(audio[:4], "mp3")
        raw = await self._post(
            target,
            "/audio/transcriptions",
            {},
            files=[("file", (f"audio.{extension}", audio))],
            options={"headers": {"Content-Type": "multipart/form-data"}},
        )
        answer = _Transcribed.model_validate(raw)
        return Transcript(answer.text, answer.usage, target.name)

    async def _post(self, target: Target, path: str, fields: Json, **upload: Any) -> object:
        client = await self._client(target)
        from openai import APIConnectionError, APIStatusError, APITimeoutError

        url, limit = target.provider.base_url, target.provider.timeout
        try:
            body = {**to_jsonable_python(target.model.extra_params), **fields, "model": target.model_id}
            # The library's own timeout is for each read, so a slow drip would never meet it.
            with anyio.fail_after(limit):
                return await client.post(path, cast_to=object, body=body, **upload)
        except TimeoutError:
            raise ModelFailed(f"it did not answer within its timeout of {limit:g} s") from None
        except (APIConnectionError, APITimeoutError):
            raise ModelFailed(f"{url} cannot be reached. Check base_url, and that the server runs") from None
        except APIStatusError as error:
            raise ModelFailed(_refusal(error.status_code, error.body)) from None
        except json.JSONDecodeError:
            raise ModelFailed("its answer is not JSON") from None
        except (TypeError, ValueError) as error:
            raise ModelFailed(f"the request cannot be written as JSON ({error})") from None

    async def _client(self, target: Target) -> "AsyncOpenAI":
        name = target.model.provider
        if name not in self._by_provider:
            async with self._opening:
                if name not in self._by_provider:
                    self._by_provider[name] = await asyncio.to_thread(_open, target)
        return self._by_provider[name]


def _open(target: Target) -> "AsyncOpenAI":
    """Slow: it imports the library and loads the system's certificates."""
    key, provider = target.api_key(), target.provider
    import openai

    async def sign(request: Any) -> None:
        # The library adds headers from OPENAI_* variables, which may belong to another endpoint.
        for name in set(request.headers) - _SENT_HEADERS:
            del request.headers[name]
        if key:
            request.headers["Authorization"] = f"Bearer {key}"

    return openai.AsyncOpenAI(
        base_url=provider.base_url,
        api_key="set when signing",
        max_retries=provider.retries,
        timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
        http_client=openai.DefaultAsyncHttpxClient(
            event_hooks={"request": [sign], "response": [_spare_an_empty_account]},
            follow_redirects=False,  # The key would go along.
            trust_env=urlsplit(provider.base_url).hostname not in _LOOPBACK,  # No proxy for a local model.
        ),
    )


async def _spare_an_empty_account(response: Any) -> None:
    """This 429 means that the credit is used up, and no wait will help."""
    if response.status_code == 429 and b"insufficient_quota" in await response.aread():
        response.headers["x-should-retry"] = "false"


def _max_tokens_parameter(target: Target) -> str:
    """OpenAI's reasoning models refuse `max_tokens`, and many other servers know nothing else."""
    is_openai = urlsplit(target.provider.base_url).hostname == "api.openai.com"
    return target.provider.max_tokens_parameter or ("max_completion_tokens" if is_openai else "max_tokens")


def _message(message: Json, offers_tools: bool) -> Json:
    if isinstance(message["content"], list):
        message["content"] = [_part(part) for part in message["content"]]
    for call in message.get("tool_calls", ()):
        call["type"] = "function"
        arguments = call["function"]["arguments"]
        call["function"]["arguments"] = json.dumps(arguments, ensure_ascii=False, default=str)
    # With tools on offer DeepSeek insists on all its thoughts, also those that led to no call.
    if not (offers_tools or "tool_calls" in message):
        message.pop("reasoning_content", None)
    return message


def _part(part: str | list[str]) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    image_format, data = part
    url = f"data:image/{image_format.replace('jpg', 'jpeg')};base64,{data}"
    return {"type": "image_url", "image_url": {"url": url}}


def _refusal(status: int, body: object) -> str:
    if status == 401:  # The body often quotes part of the key.
        return "its provider refused the API key (HTTP 401). Check api_key or api_key_env"
    said = body.get("message", body) if isinstance(body, dict) else body
    hint = "Check the model's name, and that base_url is the API's root (often /v1). " * (
        status in (404, 405)
    )
    return f"HTTP {status}. {hint}{said or ''}".strip()
