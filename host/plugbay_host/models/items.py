"""A conversation as a list of items, and the `messages` form that most plugins use instead.

Items are plain dicts, so they cross the wire as they are. Whatever comes from a plugin goes through
`validate_items`, `validate_output`, `from_prompt` or `parse_tool_calls`, which raise `BadItems`.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Final
from uuid import uuid4

from plugbay_host.models.parts import BadItems, Json, Part, content_of, parts_of
from plugbay_host.models.tool_calls import ToolCall, parse_tool_calls

type Item = dict[str, Any]

SCHEMA_VERSION: Final = 1
_TYPES: Final = {
    "system": "SystemMessageItem",
    "user": "UserMessageItem",
    "assistant": "AssistantMessageItem",
}
_ROLES: Final = {item_type: role for role, item_type in _TYPES.items()}


def new_id() -> str:
    return uuid4().hex


def new_meta(turn: str | None) -> Json:
    return {"item_id": new_id(), "logical_turn_id": turn, "timestamp": datetime.now().isoformat()}


def _item(item_type: str, turn: str | None, **fields: Any) -> Item:
    return {"item_type": item_type, "meta": new_meta(turn), **fields}


# Making items


def message(role: str, content: Any, turn: str | None = None) -> Item:
    """A `system`, `user` or `assistant` item. `content` is text, a part or a list of parts."""
    if not (parts := parts_of(content)):
        raise BadItems(f"a {role} message needs some content")
    return _item(_TYPES[role], turn, parts=parts)


def output_items(
    content: Any = "", reasoning: str = "", calls: Iterable[ToolCall] = (), turn: str | None = None
) -> list[Item]:
    """One response of a model: its reasoning, its message and its calls, as far as it has them."""
    turn = turn or new_id()
    made = []
    if reasoning:
        made.append(
            _item("ReasoningItem", turn, representation="raw_text", text_parts=[reasoning], summary_parts=[])
        )
    if parts := parts_of(content):
        made.append(_item("AssistantMessageItem", turn, parts=parts))
    return made + [_item("FunctionCallItem", turn, tool_call=call.as_item_field()) for call in calls]


def call_output(call: Item, output: str, *, success: bool = True) -> Item:
    """The answer to a `FunctionCallItem`."""
    return _item(
        "FunctionCallOutputItem",
        call["meta"]["logical_turn_id"],
        call_id=call["tool_call"]["call_id"],
        tool_name=call["tool_call"]["func_name"],
        output=output,
        success=success,
    )


# Reading items


def text_of(item: Item) -> str:
    """The words of a message, reasoning or tool output. Other items have none."""
    if item["item_type"] == "ReasoningItem":
        return "\n".join(item["text_parts"] or item["summary_parts"])
    if item["item_type"] == "FunctionCallOutputItem":
        return str(item["output"])
    return "".join(part.get("text") or part.get("refusal") or "" for part in item.get("parts", ()))


def text_in(items: Iterable[Item]) -> str:
    """What the assistant said."""
    return "\n".join(text_of(item) for item in items if item["item_type"] == "AssistantMessageItem")


def reasoning_in(items: Iterable[Item]) -> str:
    return "\n".join(text_of(item) for item in items if item["item_type"] == "ReasoningItem")


def calls_in(items: Iterable[Item]) -> list[ToolCall]:
    fields = (item["tool_call"] for item in items if item["item_type"] == "FunctionCallItem")
    return [ToolCall(f["call_id"], f["func_name"], f["args"], f.get("extra_content")) for f in fields]


# The `messages` form


def to_tool_calls(items: Iterable[Item]) -> list[Json]:
    """`[{id, function: {name, arguments}, extra_content?}]`."""
    return [call.as_dict() for call in calls_in(items)]


def to_messages(items: Iterable[Item]) -> list[Json]:
    """`[{role, content, tool_call_id?, tool_calls?, reasoning_content?}]`. Provider items are left out."""
    messages = []
    for role, group in _by_message(items):
        if role == "tool":
            messages.append(
                {"role": role, "content": group[0]["output"], "tool_call_id": group[0]["call_id"]}
            )
            continue
        parts: list[Part] = [part for item in group for part in item.get("parts", ())]
        made: Json = {"role": role, "content": content_of(parts)}
        if calls := to_tool_calls(group):
            made["tool_calls"] = calls
        if reasoning := reasoning_in(group):
            made["reasoning_content"] = reasoning
        if parts or calls:
            messages.append(made)
    return messages


def _by_message(items: Iterable[Item]) -> list[tuple[str, list[Item]]]:
    """The consecutive items of one response make one assistant message."""
    groups: list[tuple[str, list[Item]]] = []
    for item in items:
        kind, turn = item["item_type"], item["meta"]["logical_turn_id"]
        if kind.startswith("Provider"):
            continue
        role = "tool" if kind == "FunctionCallOutputItem" else _ROLES.get(kind, "assistant")
        if role == "assistant" and groups and groups[-1][0] == role:
            last = groups[-1][1][-1]
            # A tool's answer must directly follow the message with its call.
            awaits_answer = last["item_type"] == "FunctionCallItem"
            if awaits_answer or (turn and turn == last["meta"]["logical_turn_id"]):
                groups[-1][1].append(item)
                continue
        groups.append((role, [item]))
    return groups


def from_prompt(prompt: Any) -> list[Item]:
    """Items from a string or a list of messages. A message with nothing in it is left out."""
    if isinstance(prompt, str):
        prompt = [{"role": "user", "content": prompt.strip() and prompt}]
    if not isinstance(prompt, list):
        raise BadItems("a prompt is text or a list of {role, content}")
    items: list[Item] = []
    unanswered: dict[str, Item] = {}
    for position, raw in enumerate(prompt):
        try:
            items += _from_message(raw, unanswered)
        except BadItems as error:
            raise BadItems(f"message {position}: {error}") from None
    if not items:
        raise BadItems("the prompt is empty")
    return items


def _from_message(raw: Any, unanswered: dict[str, Item]) -> Sequence[Item]:
    if not isinstance(raw, dict):
        raise BadItems("it should be a dict with `role` and `content`")
    role, parts = str(raw.get("role")).strip().lower(), parts_of(raw.get("content"))
    if role == "assistant":
        calls = parse_tool_calls(raw.get("tool_calls") or [])
        made = output_items(parts, str(raw.get("reasoning_content") or ""), calls)
        unanswered.update((item["tool_call"]["call_id"], item) for item in made if "tool_call" in item)
        return made
    if role == "tool":
        if not (call := unanswered.pop(str(raw.get("tool_call_id")), None)):
            raise BadItems("its `tool_call_id` should be that of an earlier call that has no answer yet")
        return [call_output(call, "".join(part.get("text", "") for part in parts))]
    if role not in _TYPES:
        raise BadItems(f"the role should be system, user, assistant or tool, not {role[:40]!r}")
    return [_item(_TYPES[role], None, parts=parts)] if parts else []
