"""The tools offered to a model, and the calls it makes."""

import json
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from pydantic_core import from_json

from plugbay_host.models.parts import BadItems, Json
from plugbay_sdk.tool_parameters import object_schema


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Json
    extra_content: Json | None = None
    # Why the model's arguments could not be read, and what it wrote. `arguments` is then empty.
    error: str | None = None
    raw_arguments: str = ""

    def as_dict(self) -> Json:
        made: Json = {"id": self.id, "function": {"name": self.name, "arguments": self.arguments}}
        if self.extra_content:
            made["extra_content"] = self.extra_content
        if self.error:
            made |= {"error": self.error, "raw_arguments": self.raw_arguments}
        return made

    def as_item_field(self) -> Json:
        return {
            "call_id": self.id,
            "func_name": self.name,
            "args": self.arguments,
            "extra_content": self.extra_content,
        }


def new_call_id() -> str:
    return f"call_{uuid4().hex[:24]}"


def read_call(raw: Any) -> ToolCall:
    """A call as a model made it, nested or flat. It may lack an id; bad arguments become its `error`."""
    if not isinstance(raw, dict):
        raise BadItems("a tool call should be a dict")
    function = raw["function"] if isinstance(raw.get("function"), dict) else raw
    name = function.get("name") or function.get("func_name")
    if not name or not isinstance(name, str):
        raise BadItems("a tool call needs `function.name`")
    call_id = str(raw.get("id") or raw.get("call_id") or "")
    extra = raw["extra_content"] if isinstance(raw.get("extra_content"), dict) else None
    given = function.get("arguments", function.get("args"))
    try:
        return ToolCall(call_id, name, _arguments(given), extra)
    except ValueError as error:
        text = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False, default=str)
        return ToolCall(call_id, name, {}, extra, f"The arguments are not a JSON object: {error}.", text)


def _arguments(given: Any) -> Json:
    if isinstance(given, str):
        given = from_json(given, allow_inf_nan=False) if given.strip() else None
    if not isinstance(given, dict | None):
        raise ValueError(f"found {type(given).__name__}")
    return given or {}


def parse_tool_calls(raw: Any) -> list[ToolCall]:
    """Calls that a plugin wrote. Each needs an id of its own and sound arguments."""
    if not isinstance(raw, list):
        raise BadItems("`tool_calls` should be a list")
    calls = [read_call(each) for each in raw]
    if len({call.id for call in calls if call.id}) < len(calls):
        raise BadItems("each tool call needs an `id` of its own")
    for call in calls:
        if call.error:
            raise BadItems(f"tool call {call.id[:80]!r}: {call.error.removesuffix('.')}")
    return calls


def tool_option(raw: Any) -> Json:
    """A tool in OpenAI's form, from that or the flat one."""
    function = raw.get("function", raw) if isinstance(raw, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str) or not function["name"]:
        raise BadItems("a tool needs a `name`")
    parameters = function.get("parameters_schema") or function.get("parameters")
    if isinstance(parameters, list):
        # Unlike a decorator's, these are optional unless they say otherwise.
        parameters = [{"required": False} | each if isinstance(each, dict) else each for each in parameters]
    try:
        schema = object_schema(parameters)
    except ValueError, RecursionError:
        raise BadItems(
            f"the parameters of the tool {function['name'][:80]!r} should be an object schema, "
            "a map of properties, or a list of {name, type, description, required}"
        ) from None
    described = {"name": function["name"], "description": str(function.get("description") or "")}
    return {"type": "function", "function": described | {"parameters": schema}}
