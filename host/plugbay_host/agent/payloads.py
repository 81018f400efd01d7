"""Model hooks carry a prompt in two forms. After each handler, the one it left alone is made anew."""

from collections.abc import Callable, Sequence

from plugbay_host.models import items
from plugbay_host.models.items import SCHEMA_VERSION, Item
from plugbay_host.models.parts import BadItems
from plugbay_host.models.requests import Tokens
from plugbay_host.models.tool_calls import parse_tool_calls, tool_option
from plugbay_host.models.validation import validate_items, validate_output
from plugbay_host.routing.hooks import Payload, same_types

Complain = Callable[[str], None]


def request_forms(prompt: Sequence[Item]) -> Payload:
    return {
        "items": list(prompt),
        "messages": items.to_messages(prompt),
        "item_schema_version": SCHEMA_VERSION,
    }


def response_forms(output: list[Item]) -> Payload:
    return {
        "output_items": output,
        "response": items.text_in(output).strip(),
        "tool_calls": items.to_tool_calls(output),
        "item_schema_version": SCHEMA_VERSION,
    }


def token_counts(tokens: Tokens) -> Payload:
    return {key: getattr(tokens, key) for key in ("prompt_tokens", "completion_tokens", "total_tokens")}


def review_request(before: Payload, edited: Payload, complain: Complain) -> Payload:
    edited = same_types(before, edited, complain)
    prompt = before["items"]
    try:
        if edited["items"] != prompt:
            prompt = validate_items(edited["items"])
        elif edited["messages"] != before["messages"]:
            prompt = validate_items(items.from_prompt(edited["messages"]))
    except BadItems as error:
        complain(f"returned a bad prompt ({error})")
    if "tool_definitions" in before and edited["tool_definitions"] != before["tool_definitions"]:
        try:
            edited["tool_definitions"] = [tool_option(each) for each in edited["tool_definitions"]]
        except BadItems as error:
            complain(f"returned bad `tool_definitions` ({error})")
            edited["tool_definitions"] = before["tool_definitions"]
    return edited | request_forms(prompt)


def review_response(before: Payload, edited: Payload, complain: Complain) -> Payload:
    # `retry` may be given as text, so it is no part of the comparison.
    edited = same_types({key: before[key] for key in before.keys() - {"retry"}}, edited, complain)
    output = before["output_items"]
    try:
        if edited["output_items"] != output:
            output = validate_output(edited["output_items"])
        elif any(edited[key] != before[key] for key in ("response", "tool_calls")):
            calls = parse_tool_calls(edited["tool_calls"])
            output = items.output_items(edited["response"], items.reasoning_in(output), calls)
    except BadItems as error:
        complain(f"returned a bad response ({error})")
    return edited | response_forms(output)
