"""A model's reply in the chat-completions form, as a `Completion`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat

from plugbay_host.models.items import ToolCall, calls_in, new_id, output_items
from plugbay_host.models.parts import parts_of
from plugbay_host.models.requests import Completion, Prompt, Target, Tokens
from plugbay_host.models.tool_calls import read_call

Vector = Annotated[list[FiniteFloat], Field(min_length=1)]


class Metered(BaseModel, defer_build=True):
    usage: Annotated[Tokens, BeforeValidator(lambda usage: usage or {})] = Field(default_factory=Tokens)


class Reply(BaseModel, defer_build=True):
    content: str | list[Any] | None = Field(
        default=None, validation_alias=AliasChoices("content", "response")
    )
    reasoning: str | None = Field(
        default=None, validation_alias=AliasChoices("reasoning_content", "reasoning")
    )
    refusal: str | None = None
    tool_calls: list[Any] | None = None

    def completion(self, target: Target, prompt: Prompt, tokens: Tokens) -> Completion:
        content: Any = self.content
        reasoning = self.reasoning or ""
        # Servers that do not parse a reasoning model's output leave its thoughts in the text.
        if isinstance(content, str) and content.lstrip().startswith("<think>"):
            thought, _, said = content.lstrip().removeprefix("<think>").partition("</think>")
            content, reasoning = said.lstrip(), reasoning or thought.strip()
        match content:  # Mistral's come as the first part.
            case [{"type": "thinking", "thinking": thoughts}, *rest]:
                content, reasoning = rest, "".join(part.get("text", "") for part in parts_of(thoughts))
        if self.refusal and not content:
            content = {"type": "refusal", "refusal": self.refusal}
        calls = read_calls(self.tool_calls or (), prompt)
        return Completion(output_items(content, reasoning, calls), calls, tokens, target.name)


def read_calls(raw: Iterable[Any], prompt: Prompt) -> list[ToolCall]:
    """With unique ids: some servers give none, or count from zero in every response."""
    taken = {"", *(call.id for call in calls_in(prompt.items))}
    unique = []
    for call in map(read_call, raw):
        unique.append(replace(call, id=f"call_{new_id()[:24]}") if call.id in taken else call)
        taken.add(call.id)
    return unique
