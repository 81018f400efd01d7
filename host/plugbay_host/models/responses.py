"""A model's reply in the chat-completions form, as a `Completion`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat

from plugbay_host.models.items import calls_in, output_items
from plugbay_host.models.parts import content_of, parts_of
from plugbay_host.models.requests import Completion, Prompt, Target, Tokens
from plugbay_host.models.tool_calls import ToolCall, new_call_id, read_call

Vector = Annotated[list[FiniteFloat], Field(min_length=1)]


class Metered(BaseModel, defer_build=True):
    usage: Annotated[Tokens, BeforeValidator(lambda usage: usage or {})] = Field(default_factory=Tokens)


class Reply(BaseModel, defer_build=True):
    content: str | list[Any] | None = Field(
        default=None, validation_alias=AliasChoices("content", "response")
    )
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[Any] | None = None
    finish_reason: str | None = None

    def completion(self, target: Target, prompt: Prompt, tokens: Tokens) -> Completion:
        thoughts, said = _split_thoughts(self.content)
        if self.refusal and not said:
            said = {"type": "refusal", "refusal": self.refusal}
        calls = read_calls(self.tool_calls or (), prompt)
        output = output_items(said, self.reasoning_content or self.reasoning or thoughts.strip(), calls)
        return Completion(output, calls, tokens, target.name, self.finish_reason)


def _split_thoughts(content: Any) -> tuple[str, Any]:
    """Servers that do not parse a reasoning model's output leave its thoughts in the content."""
    match content:
        case list():
            return _split_parts(content)
        case str() if content.lstrip().startswith("<think>"):
            thoughts, _, said = content.lstrip().removeprefix("<think>").partition("</think>")
            return thoughts, said.lstrip()
        # The chat templates of Qwen3 and DeepSeek-R1 write the opening tag themselves.
        case str() if "\n</think>\n" in content and "<think>" not in content:
            thoughts, _, said = content.partition("\n</think>\n")
            return thoughts, said.lstrip()
    return "", content


def _split_parts(content: list[Any]) -> tuple[str, Any]:
    """Mistral gives its thoughts as parts. A stream has a part for every few letters, so text is joined."""
    thoughts, said = [], []
    for part in content:
        match part:
            case {"type": "thinking", "thinking": inner}:
                thoughts += [each.get("text", "") for each in parts_of(inner)]
            case _:
                said.append(part)
    parts = parts_of(said)
    is_text = all(part["type"] == "text" for part in parts)
    return "".join(thoughts), content_of(parts) if is_text else parts


def read_calls(raw: Iterable[Any], prompt: Prompt) -> list[ToolCall]:
    """With unique ids: some servers give none, or count from zero in every response."""
    taken = {"", *(call.id for call in calls_in(prompt.items))}
    unique = []
    for call in map(read_call, raw):
        unique.append(replace(call, id=new_call_id()) if call.id in taken else call)
        taken.add(call.id)
    return unique
