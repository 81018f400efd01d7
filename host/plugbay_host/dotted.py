"""Dotted names, such as `bot.nickname`, in nested tables."""

from typing import Any


def look_up(value: Any, name: str, default: Any = None) -> Any:
    for key in name.split("."):
        if not isinstance(value, dict) or key not in value:
            return default
        value = value[key]
    return value
