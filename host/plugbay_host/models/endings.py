"""Whether a model's answer can be used, by how it ended."""

from typing import Final

from plugbay_host.models.requests import Completion, ModelFailed, Tokens

# After OpenAI's own, the names are those of Zhipu, DeepSeek, vLLM and OpenRouter.
_FILTERED: Final = ("content_filter", "sensitive")
_BROKEN: Final = ("network_error", "insufficient_system_resource", "aborted", "abort", "error")


class Unusable(ModelFailed):
    """The model answered, and its tokens are paid for, but the answer is none."""

    def __init__(self, reason: str, tokens: Tokens) -> None:
        super().__init__(reason)
        self.tokens = tokens


def usable(completion: Completion) -> Completion:
    """Raises Unusable. Text that meets the token limit is kept: its caller may have wanted no more."""
    if fault := _fault(completion):
        raise Unusable(fault, completion.tokens)
    return completion


def _fault(completion: Completion) -> str | None:
    ending = completion.finish_reason
    parts = [part for item in completion.items for part in item.get("parts", ())]
    if ending in _FILTERED:
        return "its provider's content filter stopped the answer"
    if ending in _BROKEN:
        return f"its provider broke off the answer (finish_reason {ending!r})"
    if parts and all(part["type"] == "refusal" for part in parts):
        return f"it refused: {completion.text}"
    # Arguments that were cut may still parse, as empty or as mended by the server.
    if completion.truncated and (completion.tool_calls or not completion.text.strip()):
        when = "in a tool call" if completion.tool_calls else "before it wrote an answer"
        return f"it reached the token limit {when}. Raise max_tokens, which its thoughts count against too"
    return None
