"""What a tool returned, in every form an author may write it, as what a model reads."""

from dataclasses import dataclass, field
from typing import Any, Final

from pydantic_core import PydanticSerializationError, to_json

from plugbay_sdk.errors import CallFailed

NO_VALUE: Final = object()


@dataclass(frozen=True, slots=True)
class ToolResult:
    success: bool
    text: str
    # The `content_items` as given, media included.
    items: list[dict[str, Any]] = field(default_factory=list)
    ends_turn: bool = False
    # What a plugin's handler returned or raised, unless a hook has changed the result.
    value: Any = field(default=NO_VALUE, compare=False, repr=False)
    failure: CallFailed | None = field(default=None, compare=False, repr=False)


def read_result(value: Any) -> ToolResult:
    try:
        return _read(value)
    except PydanticSerializationError:
        return ToolResult(False, "The tool returned a value that is nested too deeply to write as JSON.")


def _read(value: Any) -> ToolResult:
    match value:
        case ToolResult():
            return value
        case dict():
            return _from_dict(value)
        case [bool(), bool(), *_]:  # A list of answers, not a status and its text.
            pass
        case [bool(success), *rest]:
            return ToolResult(success, _text(rest[0]) if rest else "")
    return ToolResult(True, _text(value))


def _from_dict(value: dict[str, Any]) -> ToolResult:
    success, stop = bool(value.get("success", True)), value.get("stop_after_execution", False)
    if not isinstance(stop, bool):
        return ToolResult(False, "The tool returned a `stop_after_execution` that is not true or false.")
    given = value.get("content_items")
    items = [item for item in given if isinstance(item, dict)] if isinstance(given, list) else []
    text = _text(value.get("content", value.get("message"))) or "\n".join(map(_item_text, items))
    if text and not success and (error := _text(value.get("error"))) not in text:
        text += f"\n{error}"
    return ToolResult(success, text or _text(value), items, ends_turn=stop and success)


def _item_text(item: dict[str, Any]) -> str:
    about = (item.get(key) for key in ("name", "description", "uri", "mime_type"))
    label = " ".join(map(str, filter(None, (item.get("content_type") or item.get("type"), *about))))
    return _text(item.get("text")) or f"[{label or 'unknown'}]"


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        return to_json(value, bytes_mode="base64", inf_nan_mode="null", fallback=str).decode()
    return "" if value is None else str(value)
