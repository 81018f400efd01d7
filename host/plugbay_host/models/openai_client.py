"""Models behind an OpenAI-compatible API.

Retries are the `openai` library's: lost connections, 408, 409, 429 and 5xx, with backoff and Retry-After.
"""

import asyncio
from collections.abc import Sequence
from typing import Any, Final
from urllib.parse import urlsplit

import anyio
from pydantic import BaseModel
from pydantic_core import from_json, to_jsonable_python
lazy import openai
lazy from httpx2 import Response
lazy from openai import APIConnectionError, APIStatusError, AsyncOpenAI

from plugbay_host.models import openai_chat as chat
from plugbay_host.models.openai_errors import CHECK_URL, refused, unreachable
from plugbay_host.models.parts import Json
from plugbay_host.models.requests import (
    EMBEDDING_BATCH,
    Completion,
    Embeddings,
    ModelFailed,
    Prompt,
    Target,
    Tokens,
    Transcript,
)
from plugbay_host.models.responses import Metered, Vector

BATCHES_AT_ONCE: Final = 4
_CONNECT_SECONDS: Final = 10.0
_LOOPBACK: Final = ("localhost", "127.0.0.1", "::1")
_SENT_HEADERS: Final = frozenset(
    ("host", "accept", "accept-encoding", "content-type", "content-length", "transfer-encoding", "user-agent")
)
# Transcription APIs go by the file's extension.
_AUDIO_SIGNATURES: Final = {b"RIFF": "wav", b"OggS": "ogg", b"fLaC": "flac", b"\x1aE\xdf\xa3": "webm"}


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
        # By model, where it last gave its thoughts. Groq and Mistral refuse them under any other key.
        self._thoughts_fields: dict[str, str | None] = {}

    async def close(self) -> None:
        while self._by_provider:
            await self._by_provider.popitem()[1].close()

    async def generate(self, target: Target, prompt: Prompt) -> Completion:
        field = self._thoughts_fields.get(target.name, chat.USUAL_THOUGHTS_FIELD)
        answer = await self._post(target, "/chat/completions", chat.request_body(target, prompt, field))
        if target.model.streams and (events := _events(answer)):
            reply, tokens = chat.read_streamed(_decoded(target, event) for event in events)
        else:
            reply, tokens = chat.read_whole(_decoded(target, answer))
        completion = reply.completion(target, prompt, tokens)
        if completion.reasoning:
            fields = (name for name in (chat.USUAL_THOUGHTS_FIELD, "reasoning") if getattr(reply, name))
            self._thoughts_fields[target.name] = next(fields, None)
        return completion

    async def embed(self, target: Target, texts: Sequence[str]) -> Embeddings:
        turns = asyncio.Semaphore(BATCHES_AT_ONCE)

        async def embed_batch(batch: Sequence[str]) -> _Embedded:
            async with turns:
                content = await self._post(
                    target, "/embeddings", {"input": batch, "encoding_format": "float"}
                )
            answer = _Embedded.model_validate(_decoded(target, content))
            if len(answer.data) != len(batch):
                raise ModelFailed(f"it gave {len(answer.data)} embeddings for {len(batch)} texts")
            answer.data.sort(key=lambda each: each.index)
            return answer

        starts = range(0, len(texts), EMBEDDING_BATCH)
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(embed_batch(texts[at : at + EMBEDDING_BATCH])) for at in starts]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        answers = [task.result() for task in tasks]
        vectors = [each.embedding for answer in answers for each in answer.data]
        return Embeddings(vectors, sum((answer.usage for answer in answers), Tokens()), target.name)

    async def transcribe(self, target: Target, audio: bytes) -> Transcript:
        extension = "m4a" if audio[4:8] == b"ftyp" else _AUDIO_SIGNATURES.get(audio[:4], "mp3")
        response = await self._post(
            target,
            "/audio/transcriptions",
            {},
            files=[("file", (f"audio.{extension}", audio))],
            options={"headers": {"Content-Type": "multipart/form-data"}},
        )
        answer = _Transcribed.model_validate(_decoded(target, response))
        return Transcript(answer.text, answer.usage, target.name)

    async def _post(self, target: Target, path: str, fields: Json, **upload: Any) -> bytes:
        client = await self._client(target)
        limit = target.provider.timeout
        try:
            body = {**to_jsonable_python(target.model.extra_params), **fields, "model": target.model_id}
            # The library's own timeout is for each read, so a slow drip would never meet it.
            with anyio.fail_after(limit):
                response: Response = await client.post(path, cast_to=Response, body=body, **upload)
            return response.content
        except TimeoutError:
            raise ModelFailed(f"it did not answer within its timeout of {limit:g} s") from None
        except APIConnectionError as error:
            raise ModelFailed(unreachable(target, error.__cause__)) from None
        except APIStatusError as error:
            location = error.response.headers.get("location")
            raise ModelFailed(refused(target, error.status_code, error.body, location)) from None
        except (TypeError, ValueError) as error:
            raise ModelFailed(f"the request cannot be written as JSON ({error})") from None

    async def _client(self, target: Target) -> AsyncOpenAI:
        name = target.model.provider
        if name not in self._by_provider:
            async with self._opening:
                if name not in self._by_provider:
                    self._by_provider[name] = await asyncio.to_thread(_open, target)
        return self._by_provider[name]


def _open(target: Target) -> AsyncOpenAI:
    """Slow: it imports the library and loads the system's certificates."""
    key, provider = target.api_key(), target.provider

    async def sign(request: Any) -> None:
        # The library adds headers from OPENAI_* variables, which may belong to another endpoint.
        for name in set(request.headers) - _SENT_HEADERS:
            del request.headers[name]
        if key:
            request.headers["Authorization"] = f"Bearer {key}"

    try:
        http_client = openai.DefaultAsyncHttpxClient(
            event_hooks={"request": [sign], "response": [_forbid_useless_retry]},
            follow_redirects=False,  # The key would go along.
            trust_env=urlsplit(provider.base_url).hostname not in _LOOPBACK,  # No proxy for a local model.
        )
    except ImportError, ValueError:  # The text may hold the proxy's password.
        raise ModelFailed(
            "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. "
            "Give an http:// address, or a socks5:// one after `pip install socksio`"
        ) from None
    return openai.AsyncOpenAI(
        base_url=provider.base_url,
        api_key="set when signing",
        max_retries=provider.retries,
        timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
        http_client=http_client,
    )


async def _forbid_useless_retry(response: Response) -> None:
    """No wait refills an account. And the library holds only a 429's Retry-After to our deadline."""
    if not response.is_error:
        return
    wait = response.headers.get("retry-after", "")
    is_too_late = (
        wait.isdecimal() and anyio.current_time() + float(wait) >= anyio.current_effective_deadline()
    )
    if is_too_late or b"insufficient_quota" in await response.aread():
        response.headers["x-should-retry"] = "false"


def _events(stream: bytes) -> list[bytes]:
    lines = (line.removeprefix(b"data:").strip() for line in stream.splitlines() if line.startswith(b"data:"))
    return [line for line in lines if line not in (b"", b"[DONE]")]


def _decoded(target: Target, content: bytes) -> object:
    try:
        answer = from_json(content)
    except ValueError:
        raise ModelFailed(f"its answer is not JSON. {CHECK_URL}") from None
    # OpenRouter and LM Studio give errors with the status 200, and in a stream every server does.
    if isinstance(answer, dict) and answer.get("error"):
        raise ModelFailed(refused(target, 200, answer))
    return answer
