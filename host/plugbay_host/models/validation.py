"""What a list of items must satisfy before the host takes it from a plugin."""

from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Final, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from plugbay_host.models.parts import BadItems, Json, parts_of
from plugbay_sdk.wording import field_problems

_Filled = Annotated[str, Field(min_length=1)]
_INPUT_ONLY: Final = ("SystemMessageItem", "UserMessageItem", "FunctionCallOutputItem")


class _Shape(BaseModel):
    model_config = ConfigDict(defer_build=True, strict=True)


class _Meta(_Shape):
    item_id: _Filled
    logical_turn_id: _Filled | None
    timestamp: str

    @field_validator("timestamp")
    @classmethod
    def _is_a_time(cls, text: str) -> str:
        datetime.fromisoformat(text)
        return text


class _Item(_Shape):
    meta: _Meta


class _Message(_Item):
    item_type: Literal["SystemMessageItem", "UserMessageItem", "AssistantMessageItem"]
    parts: list[Json] = Field(min_length=1)
    phase: str | None = None

    @field_validator("parts")
    @classmethod
    def _are_parts(cls, given: list[Json]) -> list[Any]:
        try:
            parts = parts_of(given)
        except BadItems as error:
            raise ValueError(str(error)) from None
        if len(parts) < len(given):
            raise ValueError("a text part is empty")
        return parts


class _Reasoning(_Item):
    item_type: Literal["ReasoningItem"]
    representation: Literal["raw_text", "summary", "opaque"]
    text_parts: list[_Filled] = []
    summary_parts: list[_Filled] = []

    @model_validator(mode="after")
    def _has_what_it_names(self) -> Self:
        named = {"raw_text": self.text_parts, "summary": self.summary_parts}
        if named.get(self.representation) == []:
            raise ValueError(f"the parts of its representation, {self.representation}, are empty")
        return self


class _CallField(_Shape):
    call_id: _Filled
    func_name: _Filled
    args: Json = {}
    extra_content: Json | None = None


class _Call(_Item):
    item_type: Literal["FunctionCallItem"]
    tool_call: _CallField


class _Output(_Item):
    item_type: Literal["FunctionCallOutputItem"]
    call_id: _Filled
    tool_name: str = ""
    output: str
    success: bool = True


class _ProviderNote(_Item):
    item_type: Literal["ProviderActivityItem", "ProviderOpaqueItem"]
    provider_type: str
    display_summary: str = ""
    call_id: str | None = None
    status: str | None = None
    action_type: str | None = None
    details: Any = None
    source_count: int | None = None


_AnyItem = Annotated[
    _Message | _Reasoning | _Call | _Output | _ProviderNote, Field(discriminator="item_type")
]


@cache
def _adapter() -> TypeAdapter[list[_AnyItem]]:
    return TypeAdapter(list[_AnyItem])


def validate_items(raw: Any, *, planner: bool = False) -> list[Json]:
    """A whole request, as new dicts. For the planner, a call also needs something before it to act on."""
    items = _shaped(raw)
    if not items:
        raise BadItems("there are no items")
    unanswered: dict[str, str] = {}
    prompted = not planner
    for position, item in enumerate(items):
        kind, turn = item["item_type"], item["meta"]["logical_turn_id"]
        if kind == "FunctionCallItem":
            if not prompted:
                raise BadItems(f"item {position}: a call needs a user item or a tool output before it")
            unanswered[item["tool_call"]["call_id"]] = turn
        elif kind == "FunctionCallOutputItem" and (not turn or unanswered.pop(item["call_id"], None) != turn):
            raise BadItems(f"item {position}: an output follows its call, once, with its logical_turn_id")
        prompted = prompted or kind == "UserMessageItem"
    if unanswered:
        raise BadItems(f"the call {next(iter(unanswered))[:80]!r} has no output")
    return items


def validate_output(raw: Any) -> list[Json]:
    """One response of a model, as new dicts."""
    items = _shaped(raw)
    for position, item in enumerate(items):
        if item["item_type"] in _INPUT_ONLY:
            raise BadItems(f"item {position}: a model's output cannot hold a {item['item_type']}")
    return items


def _shaped(raw: Any) -> list[Json]:
    try:
        items = [item.model_dump() for item in _adapter().validate_python(raw)]
    except ValidationError as error:
        raise BadItems(f"item {field_problems(error)}") from None
    for item in items:
        if item.get("phase", "") is None:
            del item["phase"]
    calls = [item for item in items if item["item_type"] == "FunctionCallItem"]
    _refuse_repeats("item_id", (item["meta"]["item_id"] for item in items))
    _refuse_repeats("call_id", (call["tool_call"]["call_id"] for call in calls))
    if not all(call["meta"]["logical_turn_id"] for call in calls):
        raise BadItems("a call needs a logical_turn_id")
    return items


def _refuse_repeats(field: str, values: Iterable[str]) -> None:
    seen = set()
    for value in values:
        if value in seen:
            raise BadItems(f"the {field} {value[:80]!r} appears twice")
        seen.add(value)
