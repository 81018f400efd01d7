"""A tool's parameters, in every form an author may write them, as one JSON Schema."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from plugbay_sdk.enums import ToolParamType


class ToolParameterInfo(BaseModel):
    """One parameter of a tool."""

    model_config = ConfigDict(defer_build=True)

    name: str
    param_type: ToolParamType = Field(
        default=ToolParamType.STRING, validation_alias=AliasChoices("param_type", "type")
    )
    description: str = ""
    required: bool = True
    enum_values: list[Any] | None = None
    items_schema: dict[str, Any] | None = None
    properties: dict[str, Any] | None = None
    required_properties: list[str] = []
    additional_properties: bool | dict[str, Any] | None = None
    default: Any = None

    def to_parameter_schema(self) -> dict[str, Any]:
        kind = ToolParamType.NUMBER if self.param_type is ToolParamType.FLOAT else self.param_type
        schema: dict[str, Any] = {"type": kind.value, "description": self.description}
        if self.enum_values:
            schema["enum"] = self.enum_values
        if self.default is not None:
            schema["default"] = self.default
        if kind is ToolParamType.ARRAY:
            schema["items"] = self.items_schema or {}
        if kind is ToolParamType.OBJECT:
            schema["properties"] = self.properties or {}
            if self.required_properties:
                schema["required"] = self.required_properties
            if self.additional_properties is not None:
                schema["additionalProperties"] = self.additional_properties
        return deepcopy(schema)


def tool_schema(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON Schema of a tool declaration's arguments. Raises `ValueError` for malformed parameters."""
    parameters = (
        metadata.get("parameters_raw")
        or metadata.get("parameters")
        or metadata.get("parameters_schema")
        or action_schema(metadata.get("action_parameters") or {})
    )
    schema = object_schema(parameters)
    schema.setdefault("required", [])
    return schema


def action_schema(descriptions: Mapping[str, Any]) -> dict[str, Any]:
    """An action's parameters are optional strings. Empty if it has none."""
    if not isinstance(descriptions, Mapping):
        raise ValueError(f"action_parameters must be a dict of name to text, not {descriptions!r}.")
    properties = {name: {"type": "string", "description": str(text)} for name, text in descriptions.items()}
    return {"type": "object", "properties": properties} if properties else {}


def object_schema(parameters: object) -> dict[str, Any]:
    """A new, repaired object schema from a list of parameters, a whole schema or a name-to-schema map."""
    if not parameters:
        schema: dict[str, Any] = {}
    elif isinstance(parameters, list | tuple):
        infos = [ToolParameterInfo.model_validate(each) for each in parameters]
        schema = _from_map(
            {i.name: i.to_parameter_schema() for i in infos}, [i.name for i in infos if i.required]
        )
    elif not isinstance(parameters, dict):
        raise ValueError(f"parameters must be a list of ToolParameterInfo or a dict, not {parameters!r}.")
    elif parameters.get("type") == "object" or "properties" in parameters or "required" in parameters:
        schema = deepcopy(parameters)
    else:
        properties = {name: deepcopy(each) for name, each in parameters.items() if isinstance(each, dict)}
        schema = _from_map(properties, [name for name, each in properties.items() if each.get("required")])
        for each in properties.values():
            # A list names a nested object's own required keys, so it stays.
            if not isinstance(each.get("required"), list):
                each.pop("required", None)
    schema = {"type": "object", "properties": {}} | schema
    _repair(schema)
    return schema


def build_tool_detailed_description(
    parameters_schema: Mapping[str, Any] | None, fallback_description: str = ""
) -> str:
    """A line per parameter, then the author's own text."""
    schema = parameters_schema or {}
    lines = []
    for name, each in (schema.get("properties") or {}).items():
        if not isinstance(each, dict):
            continue
        need = "必填" if name in (schema.get("required") or ()) else "可选"
        line = f"- {name}：{each.get('type', 'string')}，{need}。"
        line += str(each.get("description") or "").strip() or "无额外说明"
        if each.get("enum"):
            line += f" 可选值：{'、'.join(map(str, each['enum']))}。"
        if "default" in each:
            line += f" 默认值：{each['default']}。"
        lines.append(line)
    listing = "\n".join(["参数说明：", *lines]) if lines else ""
    return f"{listing}\n\n{fallback_description.strip()}".strip()


def _from_map(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"properties": properties} | ({"required": required} if required else {})


def _repair(schema: object) -> None:
    """Model providers refuse a whole request over one array without `items` or object without `type`."""
    if not isinstance(schema, dict):
        return
    if "properties" in schema:
        schema.setdefault("type", "object")
    kind = schema.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        schema["items"] = schema.get("items") or {}
    nested = [schema.get("items"), schema.get("additionalProperties")]
    for key in ("properties", "$defs", "anyOf", "oneOf", "allOf"):
        if isinstance(group := schema.get(key), dict | list):
            nested += group.values() if isinstance(group, dict) else group
    for each in nested:
        _repair(each)
