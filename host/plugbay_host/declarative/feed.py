"""What a source's fetch tool returns, as items."""

import json
import re
from dataclasses import dataclass
from typing import Annotated, Any, Final

from pydantic import AliasChoices, Field, ValidationError

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.declared.fields import Spec
from plugbay_host.plugins.declared.specs import Channel, Source
from plugbay_host.routing.tool_results import read_result
from plugbay_sdk.wording import field_problems

MAX_ITEMS: Final = 1000
MAX_FEED_CHARS: Final = 2**21

# The official MCP library puts a list under the last.
_LISTS: Final = ("items", "events", "result")
_NO_CONTENT: Final = {"success": True, "content": ""}
_NOT_BLANK: Final = re.compile(r"\S")


class _Entry(Spec):
    # SQLite's JSON functions cut text at NUL, so such an id would never count as seen.
    id: Annotated[
        str, Field(max_length=256, pattern=r"^[^\x00]*$", validation_alias=AliasChoices("id", "event_id"))
    ] = ""
    text: Annotated[str, Field(min_length=1, validation_alias=AliasChoices("text", "content", "title"))]
    channel: Channel | None = None


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    # As the tool gave it, and wants it back.
    given_id: Any
    text: str
    channel: Channel


def read_feed(source: Source, value: Any) -> tuple[list[Item], list[str]]:
    """The usable items, and what is wrong with each of the others."""
    items: dict[str | int, Item] = {}
    faults = []
    for position, raw in enumerate(_entries(source, value)):
        try:
            entry = _Entry.model_validate(raw)
        except ValidationError as error:
            faults.append(f"item {position}: {field_problems(error)}")
            continue
        channel = entry.channel or source.channels[0]
        if channel not in source.channels:
            faults.append(f"item {position}: channel: the manifest does not list {channel!r}")
        elif channel != "context" and not entry.id:
            faults.append(f"item {position}: id: it needs one, to be delivered only once")
        else:
            given_id = raw.get("id") if raw.get("id") is not None else raw.get("event_id")
            key = position if channel == "context" else entry.id
            items.setdefault(key, Item(entry.id, given_id, entry.text, channel))
    return list(items.values()), faults


def _entries(source: Source, value: Any) -> list[Any]:
    result = read_result(value)
    if not result.success:
        raise PlugbayError(f"{source.fetch_tool} failed: {result.text[:500]}")
    if len(result.text) > MAX_FEED_CHARS:
        raise PlugbayError(
            f"{source.fetch_tool} gave over {MAX_FEED_CHARS:,} characters. Give fewer at a time."
        )
    data = [] if value == _NO_CONTENT else _parsed(result.text)
    if isinstance(data, dict):
        is_item = "id" in data or "event_id" in data
        data = next(
            (data[key] for key in _LISTS if isinstance(data.get(key), list)), [data] if is_item else None
        )
    if source.channels == ["context"] and not (isinstance(data, list) and all(map(_has_text, data))):
        return [{"text": result.text}]
    if not isinstance(data, list) or len(data) > MAX_ITEMS:
        raise PlugbayError(
            f"{source.fetch_tool} should give a list of at most {MAX_ITEMS:,} items, "
            'such as [{"id": "1", "text": "The disk is full."}].'
        )
    return data


def _parsed(text: str) -> Any:
    """None if it is not JSON. An MCP tool gives a list as its items, one after another."""
    values: list[Any] = []
    position, decoder = 0, json.JSONDecoder()
    try:
        while len(values) <= MAX_ITEMS and (start := _NOT_BLANK.search(text, position)):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except ValueError, RecursionError:
        return None
    return values[0] if len(values) == 1 else values


def _has_text(entry: Any) -> bool:
    return isinstance(entry, dict) and "text" in entry
