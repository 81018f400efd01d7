"""The schemas that plugins declare for their tools. Reading them belongs in a thread."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Final

from plugbay_host.routing.schemas import usable_schema
from plugbay_host.runtime.components import Component
from plugbay_sdk.tool_parameters import tool_schema

# A usable schema, or the warning that says why the tool has none.
Reading = dict[str, Any] | str

_FAULTS: Final = (TypeError, ValueError, RecursionError)
_TYPES: Final = ("string", "integer", "number", "boolean", "array", "object")


def read_schemas(tools: Iterable[Component], known: dict[Component, Reading]) -> dict[Component, Reading]:
    return {tool: known.get(tool) or _read(tool) for tool in tools}


def schema_warnings(tools: Iterable[Component]) -> list[str]:
    """Most schemas are plainly sound, which spares a starting host the import of the validator."""

    def is_doubtful(tool: Component) -> bool:
        with suppress(*_FAULTS):
            return not _is_plain(tool_schema(tool.metadata))
        return True

    return [reading for reading in map(_read, filter(is_doubtful, tools)) if isinstance(reading, str)]


def _read(tool: Component) -> Reading:
    try:
        return usable_schema(tool_schema(tool.metadata))
    except _FAULTS as error:
        return f"The tool {tool.name!r} is not offered. Correct its parameters: {str(error)[:300]}."


def _is_plain(schema: object) -> bool:
    return isinstance(schema, dict) and all(map(_is_plain_keyword, schema.items()))


def _is_plain_keyword(keyword: tuple[str, Any]) -> bool:
    match keyword:
        case ("default", _) | ("enum", list()) | ("description" | "title", str()):
            return True
        case ("type", name):
            return name in _TYPES
        case ("required", list(names)):
            return all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
        case ("properties", dict(properties)):
            return all(map(_is_plain, properties.values()))
        case ("items" | "additionalProperties", inner):
            return isinstance(inner, bool) or _is_plain(inner)
    return False
