"""Recognises plugins written for other systems' own APIs, so that their authors learn what to do."""

import re
from collections.abc import Mapping
from typing import Final

_PACKAGES: Final = {"agent": "Akashic", "app": "AMBRACE"}
_IMPORT: Final = re.compile(
    rb"^(?:\xef\xbb\xbf)?"
    rb"(?:from +(agent|app)(?:\.plugins\b| +import +plugins\b)|import +(agent|app)\.plugins\b)",
    re.MULTILINE,
)


def needs_porting(system: str) -> str:
    return (
        f"This is written for {system}'s own API, which Plugbay does not imitate. "
        "See docs/porting.md, which maps each of its hooks and calls to Plugbay's."
    )


def foreign_import(source: bytes, sources: Mapping[str, bytes]) -> str | None:
    """The system whose API a module imports at its top, unless the plugin has that package itself."""
    for found in _IMPORT.finditer(source):
        package = (found[1] or found[2]).decode()
        if not any(name.startswith(f"{package}/plugins") for name in sources):
            return _PACKAGES[package]
    return None
