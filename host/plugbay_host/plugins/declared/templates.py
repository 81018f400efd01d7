"""`{{name}}` in a text stands for a value. Names are only looked up, and values are not scanned."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Final

from plugbay_host.dotted import look_up
from plugbay_host.errors import PlugbayError

MAX_FILLED: Final = 200_000

_PLACEHOLDER: Final = re.compile(r"\{\{ {0,8}([\w.-]{1,200}) {0,8}\}\}")
_MISSING: Final = object()


def names_in(template: Any) -> Iterator[str]:
    """Also those in the texts of a list or an object."""
    return (found[1] for found in _PLACEHOLDER.finditer(json.dumps(template, ensure_ascii=False)))


def usual_values(config: Mapping[str, Any], now: datetime | None = None) -> dict[str, Any]:
    now = now or datetime.now()
    return {"config": config, "date": f"{now:%Y-%m-%d}", "time": f"{now:%H:%M}"}


def fill(template: str, values: Mapping[str, Any]) -> str:
    """A name without a value stays as it is written."""
    room = MAX_FILLED

    def value_of(found: re.Match[str]) -> str:
        nonlocal room
        value = look_up(values, found[1], _MISSING)
        text = found[0] if value is _MISSING else _as_text(value)
        if (room := room - len(text)) < 0:
            raise PlugbayError(f"A template grows past {MAX_FILLED:,} characters. Use fewer values in it.")
        return text

    return _PLACEHOLDER.sub(value_of, template)


def fill_all(template: Any, values: Mapping[str, Any]) -> Any:
    """Fill every text in a JSON value. A text that is only a placeholder takes its value's type."""
    match template:
        case str():
            whole = _PLACEHOLDER.fullmatch(template)
            return look_up(values, whole[1], template) if whole else fill(template, values)
        case list():
            return [fill_all(each, values) for each in template]
        case dict():
            return {key: fill_all(each, values) for key, each in template.items()}
    return template


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)
