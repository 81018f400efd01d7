"""The body of a request to `/chat/completions`, and its answer, whole or streamed."""

import json
from collections.abc import Iterable
from typing import Any, Final
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from plugbay_host.models.items import to_messages
from plugbay_host.models.parts import Json
from plugbay_host.models.requests import ModelFailed, Prompt, Target, Tokens
from plugbay_host.models.responses import Metered, Reply

USUAL_THOUGHTS_FIELD: Final = "reasoning_content"


class _Choice(BaseModel, defer_build=True):
    message: Reply
    finish_reason: str | None = None


class _Whole(Metered):
    choices: list[_Choice] = Field(min_length=1)


class _FunctionDelta(BaseModel, defer_build=True):
    name: str | None = None
    arguments: str | None = None


class _CallDelta(BaseModel, defer_build=True):
    index: int | None = None
    id: str | None = None
    function: _FunctionDelta = Field(default_factory=_FunctionDelta)
    extra_content: Json | None = None


class _Delta(BaseModel, defer_build=True):
    content: str | list[Any] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[_CallDelta] | None = None


class _ChunkChoice(BaseModel, defer_build=True):
    delta: _Delta = Field(default_factory=_Delta)
    finish_reason: str | None = None


class _Chunk(Metered):
    choices: list[_ChunkChoice] | None = None


def request_body(target: Target, prompt: Prompt, thoughts_field: str | None) -> Json:
    """`thoughts_field` is the key under which this model takes its earlier thoughts back, if it does."""
    messages = [_message(each) for each in to_messages(prompt.items)]
    _place_thoughts(messages, thoughts_field, bool(prompt.tools))
    fields: Json = {
        "messages": messages,
        "tools": prompt.tools or None,
        "temperature": prompt.temperature,
        _max_tokens_parameter(target): prompt.max_tokens,
    }
    if target.model.streams:
        fields |= {"stream": True, "stream_options": {"include_usage": True}}
    return {name: value for name, value in fields.items() if value is not None}


def read_whole(answer: object) -> tuple[Reply, Tokens]:
    whole = _Whole.model_validate(answer)
    choice = whole.choices[0]
    return choice.message.model_copy(update={"finish_reason": choice.finish_reason}), whole.usage


def read_streamed(events: Iterable[object]) -> tuple[Reply, Tokens]:
    chunks = [_Chunk.model_validate(event) for event in events]
    choices = [chunk.choices[0] for chunk in chunks if chunk.choices]
    if not (endings := [choice.finish_reason for choice in choices if choice.finish_reason]):
        raise ModelFailed("its stream ended before the answer did")
    texts = {
        field: "".join(getattr(choice.delta, field) or "" for choice in choices)
        for field in ("reasoning_content", "reasoning", "refusal")
    }
    content = _joined_content([choice.delta.content for choice in choices if choice.delta.content])
    calls = _joined_calls(call for choice in choices for call in choice.delta.tool_calls or ())
    # Some servers give a running count in every chunk.
    tokens = max((chunk.usage for chunk in chunks), key=lambda usage: usage.total_tokens)
    return Reply(content=content, **texts, tool_calls=calls, finish_reason=endings[0]), tokens


def _joined_content(deltas: list[str | list[Any]]) -> str | list[Any]:
    """Mistral's reasoning models send lists of parts, and plain text, in one stream."""
    if all(isinstance(delta, str) for delta in deltas):
        return "".join(map(str, deltas))
    pieces = (piece for delta in deltas for piece in ([delta] if isinstance(delta, str) else delta))
    return [{"type": "text", "text": piece} if isinstance(piece, str) else piece for piece in pieces]


def _joined_calls(deltas: Iterable[_CallDelta]) -> list[Json]:
    calls: list[list[_CallDelta]] = []
    latest: dict[int | None, list[_CallDelta]] = {}
    for delta in deltas:
        call = latest.get(delta.index)
        # Gemini gives its calls no index, and some servers give all the same one.
        if call is None or (delta.function.name and (delta.index is None or _has_other_id(delta, call[0]))):
            calls.append(call := [])
            latest[delta.index] = call
        call.append(delta)
    return [
        {
            "id": first.id,
            "name": first.function.name,
            "arguments": "".join(each.function.arguments or "" for each in (first, *rest)),
            "extra_content": first.extra_content,
        }
        for first, *rest in calls
    ]


def _has_other_id(delta: _CallDelta, first: _CallDelta) -> bool:
    return bool(delta.id) and delta.id != first.id


def _max_tokens_parameter(target: Target) -> str:
    """OpenAI's reasoning models refuse `max_tokens`, and many other servers know nothing else."""
    is_openai = urlsplit(target.provider.base_url).hostname == "api.openai.com"
    return target.provider.max_tokens_parameter or ("max_completion_tokens" if is_openai else "max_tokens")


def _place_thoughts(messages: list[Json], field: str | None, offers_tools: bool) -> None:
    """With tools on offer, DeepSeek insists on the field in every message of its own, even if empty."""
    own = [message for message in messages if message["role"] == "assistant"]
    thoughts = [message.pop(USUAL_THOUGHTS_FIELD, "") for message in own]
    if field and any(thoughts):
        for message, thought in zip(own, thoughts, strict=True):
            if offers_tools or "tool_calls" in message:
                message[field] = thought


def _message(message: Json) -> Json:
    if isinstance(message["content"], list):
        message["content"] = [_part(part) for part in message["content"]]
    for call in message.get("tool_calls", ()):
        call["type"] = "function"
        arguments = call["function"]["arguments"]
        call["function"]["arguments"] = json.dumps(arguments, ensure_ascii=False, default=str)
    return message


def _part(part: str | list[str]) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    image_format, data = part
    url = f"data:image/{image_format.replace('jpg', 'jpeg')};base64,{data}"
    return {"type": "image_url", "image_url": {"url": url}}
