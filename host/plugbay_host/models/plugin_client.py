"""Models served by `@LLMProvider` plugins."""

import base64
from collections.abc import Sequence
from typing import Any

from pydantic import AliasChoices, Field

from plugbay_host.models import items
from plugbay_host.models.parts import Json, parts_of
from plugbay_host.models.requests import (
    Completion,
    Embeddings,
    ModelFailed,
    Prompt,
    Target,
    Tokens,
    Transcript,
)
from plugbay_host.models.responses import Metered, Reply, Vector, read_calls
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_sdk.errors import CallFailed
lazy from plugbay_host.models.validation import validate_output


class _Response(Reply, Metered):
    output_items: list[Json] | None = None


class _Embedded(Metered):
    embedding: Vector


class _Transcribed(Metered):
    text: str = Field(validation_alias=AliasChoices("content", "response", "text"))


class PluginClient:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def generate(self, target: Target, prompt: Prompt) -> Completion:
        turn = items.new_id()
        request = {
            "context_items": list(prompt.items),
            "message_list": [
                message | {"parts": parts_of(message["content"])}
                for message in items.to_messages(prompt.items)
            ],
            "item_schema_version": items.SCHEMA_VERSION,
            "logical_turn_id": turn,
            "max_tokens": prompt.max_tokens,
            "temperature": prompt.temperature,
            "tool_options": prompt.tools,
            "tool_choice": None,
            "response_format": None,
        }
        answer = _Response.model_validate(await self._ask(target, "response", request))
        if answer.output_items is None:
            return answer.completion(target, prompt, answer.usage)
        made = [item | {"meta": items.new_meta(turn)} for item in answer.output_items]
        call_items = [item for item in made if item.get("item_type") == "FunctionCallItem"]
        calls = read_calls((item.get("tool_call") for item in call_items), prompt)
        for item, call in zip(call_items, calls, strict=True):
            item["tool_call"] = call.as_item_field()
        return Completion(validate_output(made), calls, answer.usage, target.name, answer.finish_reason)

    async def embed(self, target: Target, texts: Sequence[str]) -> Embeddings:
        answers = [
            _Embedded.model_validate(await self._ask(target, "embedding", {"embedding_input": text}))
            for text in texts
        ]
        tokens = sum((answer.usage for answer in answers), Tokens())
        return Embeddings([answer.embedding for answer in answers], tokens, target.name)

    async def transcribe(self, target: Target, audio: bytes) -> Transcript:
        request = {"audio_base64": base64.b64encode(audio).decode(), "max_tokens": target.model.max_tokens}
        answer = await self._ask(target, "audio_transcription", request)
        if isinstance(answer, dict) and answer.get("output_items"):
            output = _Response.model_validate(answer).output_items or []
            stamped = [item | {"meta": items.new_meta(None)} for item in output]
            answer["content"] = items.text_in(validate_output(stamped))
        transcribed = _Transcribed.model_validate(answer)
        return Transcript(transcribed.text, transcribed.usage, target.name)

    async def _ask(self, target: Target, operation: str, fields: Json) -> Any:
        request = {"request_kind": operation, **_about(target), **fields}
        try:
            generation, handler = await self._admit(target)
            kwargs = {"operation": operation, "request": request}
            return await generation.invoke(handler, kwargs, target.provider.timeout, secret=target.api_key())
        except CallFailed as error:
            raise ModelFailed(error.message) from None

    async def _admit(self, target: Target) -> tuple[Generation, Component]:
        """Waits out a start or a swap of the plugin that serves the target."""
        client_type, only = target.provider.client_type, target.provider.plugin
        for plugin in list(self._catalog.plugins.values()):
            starting = plugin.found.manifest if plugin.holding else None
            manifest = plugin.current.manifest if plugin.current else starting
            if manifest and client_type in manifest.llm_client_types and only in ("", plugin.id):
                try:
                    generation = await plugin.admit()
                except CallFailed:
                    continue
                for declared in generation.llm_providers:
                    if declared["client_type"] == client_type:
                        return generation, _handler(plugin.id, declared)
        who = f"the plugin {only!r} does not serve" if only else "no running plugin serves"
        raise ModelFailed(f"{who} the client_type {client_type!r}. See `plugbay status`")


def _handler(plugin_id: str, declared: Json) -> Component:
    metadata = declared["metadata"] if isinstance(declared.get("metadata"), dict) else {}
    return Component(
        plugin_id,
        "LLM_PROVIDER",
        declared["client_type"],
        metadata,
        handler=str(metadata.get("handler_name") or ""),
    )


def _about(target: Target) -> Json:
    """The one model and the one provider that a request is for, and nothing of the others."""
    model, provider = target.model, target.provider
    return {
        "extra_params": model.extra_params,
        "model_info": {
            "name": target.name,
            "model_identifier": target.model_id,
            "model_type": None,
            "api_provider": model.provider,
            "force_stream_mode": model.streams,
            "visual": True,
            **model.model_dump(exclude={"id", "provider", "stream"}),
        },
        "api_provider": {
            "name": model.provider,
            "base_url": provider.base_url,
            "api_key": target.api_key(),
            "client_type": provider.client_type,
            "timeout": provider.timeout,
            "max_retry": provider.retries,
        },
    }
