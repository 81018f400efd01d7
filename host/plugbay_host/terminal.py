"""Keeps other people's text from driving the operator's terminal."""

import json
import re

# C0 and C1 controls but tab and newline, line separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, newline: str = "\n") -> str:
    """Spell out control characters. `newline` joins the lines: an indent keeps one from posing as ours."""
    visible = _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return visible.replace("\n", newline)


def printable_json(value: object, *, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], text)
