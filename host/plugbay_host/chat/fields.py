"""Reading the fields of a message that a plugin wrote."""

import reprlib
from typing import Any

from plugbay_host.errors import PlugbayError

MAX_FREE_FORM_DEPTH = 32
_NUMBERS = (int, float)


class BadMessage(PlugbayError):
    """A message cannot be used. Names the field."""


def wrong(field: str, expected: str, value: object) -> BadMessage:
    found = "missing" if value is None else reprlib.repr(value)
    return BadMessage(f"`{field}` must be {expected}, but it is {found}.")


def required_text(value: object, field: str) -> str:
    if isinstance(value, str) and value:
        return value
    raise wrong(field, "a non-empty string", value)


def required_dict(value: object, field: str) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    raise wrong(field, "a dict", value)


def optional_text(value: object) -> str | None:
    """Text or a number as a string; None for the empty string and for anything else."""
    if type(value) is str:
        return value or None
    return str(value) if type(value) in _NUMBERS else None


def first_text(source: dict[str, Any], *keys: str) -> str | None:
    """The first of those keys that holds non-blank text, trimmed."""
    for key in keys:
        if key in source and (text := (optional_text(source[key]) or "").strip()):
            return text
    return None


def free_form(value: dict[str, Any], field: str) -> dict[str, Any]:
    """Any dict that is shallow enough to be stored and read back."""
    if not value:
        return value
    level: list[Any] = [value]
    for _ in range(MAX_FREE_FORM_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return value
    raise BadMessage(f"`{field}` nests more than {MAX_FREE_FORM_DEPTH} levels deep. Flatten it.")
