"""Gives a page that was written for another system the object that it expects."""

import html
import json
import re
from pathlib import PurePosixPath
from typing import Any, Final

# Anything before the doctype would put the browser in quirks mode.
_PROLOGUE: Final = re.compile(rb"(?:\xef\xbb\xbf)?(?:(?:\s|<!--.*?-->)*+<!doctype[^>]*>)?", re.I | re.S)


def with_script(path: PurePosixPath, content: bytes, script: str, about: Any = None) -> bytes:
    """An HTML file then first loads that script of the kit, which finds `about` in its `data-about`."""
    if path.suffix.lower() not in (".html", ".htm") or not (prologue := _PROLOGUE.match(content)):
        return content
    tag = f'<script crossorigin src="/pages/kit/{script}" data-about="{html.escape(json.dumps(about))}">'
    return prologue[0] + f"{tag}</script>".encode() + content[prologue.end() :]
