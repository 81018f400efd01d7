"""`ctx.llm`: the operator's models, charged to the plugin that asks."""

import base64
from collections.abc import Sequence
from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.errors import PlugbayError
from plugbay_host.models.items import from_prompt
from plugbay_host.models.requests import Completion, Tokens
from plugbay_host.models.service import Models, NoSuchModel, require_task
from plugbay_host.runtime.generation import Generation
from plugbay_host.settings.models import TASKS
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.llm import (
    LlmEmbed,
    LlmGenerate,
    LlmGenerateWithTools,
    LlmGetAvailableModels,
    LlmTranscribeAudio,
)


def provide(capabilities: Capabilities, models: Models) -> None:
    async def complete(
        call: LlmGenerate | LlmGenerateWithTools, caller: Generation, tools: Sequence[Any]
    ) -> Json:
        task, model = _choice(call)
        if not (call.prompt.strip() if isinstance(call.prompt, str) else call.prompt):
            raise PlugbayError("The prompt is empty.")
        require_task(task)
        try:
            completion = await models.generate(
                from_prompt(call.prompt),
                task=task,
                model=model,
                tools=tools,
                temperature=call.temperature,
                max_tokens=call.max_tokens if (call.max_tokens or 0) > 0 else None,
                charged_to=caller.plugin_id,
            )
        except PlugbayError as error:
            # With every key of a result, because plugins read `response` before they test `success`.
            caller.log("warning", f"{call.capability_name} failed: {error}")
            return _result(Completion([], [], Tokens(), "")) | {"success": False, "error": str(error)}
        return _result(completion)

    @capabilities.provides(LlmGenerate)
    async def generate(call: LlmGenerate, caller: Generation) -> Json:
        return await complete(call, caller, ())

    @capabilities.provides(LlmGenerateWithTools)
    async def generate_with_tools(call: LlmGenerateWithTools, caller: Generation) -> Json:
        return await complete(call, caller, call.tools)

    def special_choice(call: LlmEmbed | LlmTranscribeAudio, usual: str) -> tuple[str, str]:
        """Here each of the three arguments may name the task, and the last two a model."""
        named = call.model or call.model_name
        if named in TASKS:
            return call.task_name if call.task_name not in ("", usual) else named, ""
        return call.task_name or usual, named if models.knows_model(named) else ""

    @capabilities.provides(LlmEmbed)
    async def embed(call: LlmEmbed, caller: Generation) -> Json:
        if (call.text is None) == (call.texts is None):
            raise PlugbayError("Give either `text` or `texts`.")
        task, model = special_choice(call, "embedding")
        texts = call.texts or [call.text or ""]
        made = await models.embed(texts, task=task, model=model, charged_to=caller.plugin_id)
        results: list[Json] = [{"embedding": each, "model_name": made.model_name} for each in made.vectors]
        return {"results": results} if call.texts else results[0]

    @capabilities.provides(LlmTranscribeAudio)
    async def transcribe_audio(call: LlmTranscribeAudio, caller: Generation) -> Json:
        task, model = special_choice(call, "voice")
        audio = _audio(call.audio_base64)
        text = (await models.transcribe(audio, task=task, model=model, charged_to=caller.plugin_id)).text
        return {"success": bool(text.strip()), "text": text.strip(), "content": text.strip()}

    @capabilities.provides(LlmGetAvailableModels)
    async def get_available_models(call: LlmGetAvailableModels, caller: Generation) -> list[str]:
        return [task for task in TASKS if models.configured(task)]


def _choice(call: LlmGenerate | LlmGenerateWithTools) -> tuple[str, str]:
    """The task, and the model that the request is pinned to, if any."""
    model, model_name = call.model.strip(), call.model_name.strip()
    if model and model_name and model != model_name:
        raise NoSuchModel("`model` and `model_name` differ. Give only one of them.")
    if task := (call.task_name or "").strip():
        return task, model or model_name
    if model in TASKS and not model_name:
        return model, ""
    return "utils", model or model_name


def _result(completion: Completion) -> Json:
    result: Json = {
        "response": completion.text,
        "reasoning": completion.reasoning,
        "model_name": completion.model_name,
        "model": completion.model_name,
        **completion.tokens.counts(),
    }
    if completion.tool_calls:
        result["tool_calls"] = [call.as_dict() for call in completion.tool_calls]
    if completion.truncated:
        result["truncated"] = True
    return result


def _audio(given: bytes | str | None) -> bytes:
    if isinstance(given, str):
        encoded = given.partition(",")[2] if given.startswith("data:") else given
        try:
            given = base64.b64decode("".join(encoded.split()), validate=True)
        except ValueError:
            raise PlugbayError("The audio should be bytes, base64 or a data: URL.") from None
    if not given:
        raise PlugbayError("There is no audio. Give it as bytes or base64.")
    return given
