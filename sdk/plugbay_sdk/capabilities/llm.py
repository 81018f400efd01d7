"""`ctx.llm`: the operator's models, chosen by task."""

import base64
from dataclasses import KW_ONLY

from plugbay_sdk.capabilities.base import Getter, Json, Report, arg
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.shapes import Completion, Embedded, Transcript


class LlmGenerate(Report[Completion], name="llm.generate"):
    """Complete a prompt or a list of `{role, content}`. The text is under `response`."""

    prompt: str | list[Json]
    model: str = ""
    temperature: float | None = None
    max_tokens: int | None = None
    _: KW_ONLY
    task_name: str | None = None
    model_name: str = ""


class LlmGenerateWithTools(Report[Completion], name="llm.generate_with_tools"):
    """Like `generate`, offering tools. The model's `tool_calls` are returned, never run."""

    prompt: str | list[Json]
    tools: list[Json] = arg(also=("tool_options",))
    model: str = ""
    temperature: float | None = None
    max_tokens: int | None = None
    _: KW_ONLY
    task_name: str | None = None
    model_name: str = ""


class LlmEmbed(Report[Embedded], name="llm.embed"):
    """Embed `text` (gives `embedding`) or `texts` (gives `results`)."""

    text: str | None = arg(default=None, also=("input",))
    _: KW_ONLY
    texts: list[str] | None = arg(default=None, also=("inputs",))
    task_name: str = "embedding"
    model: str = ""
    model_name: str = ""
    max_concurrent: int | None = None


class LlmTranscribeAudio(Report[Transcript], name="llm.transcribe_audio"):
    """Turn speech, as bytes or base64, into `text`."""

    audio_base64: bytes | str | None = arg(default=None, alias="audio", also=("voice_base64",))
    _: KW_ONLY
    task_name: str = "voice"
    model: str = ""
    model_name: str = ""

    @classmethod
    def prepare(cls, args: Json) -> None:
        if isinstance(audio := args.get("audio_base64"), bytes | bytearray):
            args["audio_base64"] = base64.b64encode(audio).decode()


class LlmGetAvailableModels(Getter[list[str]], name="llm.get_available_models", key="models", fallback=[]):
    """List the task names, sorted."""


class LlmProxy(Proxy):
    generate = method(LlmGenerate)
    generate_with_tools = method(LlmGenerateWithTools)
    embed = method(LlmEmbed)
    transcribe_audio = method(LlmTranscribeAudio)
    get_available_models = method(LlmGetAvailableModels)
