"""A container's `/ui/` as a page of the console."""

import html
import json
import re
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath
from typing import Any, Final
from urllib.parse import quote

from plugbay_host.plugins.container_spec import UI_PATH, ContainerSpec, Sidebar
from plugbay_host.runtime.containers.container import Container

_KIT_SCRIPT: Final = "/pages/kit/sentinel.js"
# Anything before the doctype would put the browser in quirks mode.
_PROLOGUE: Final = re.compile(rb"(?:\xef\xbb\xbf)?(?:(?:\s|<!--.*?-->)*+<!doctype[^>]*>)?", re.I | re.S)


def declarations(spec: ContainerSpec) -> list[dict[str, Any]]:
    if (ui := spec.ui) is None:
        return []
    sidebar = ui.sidebar or Sidebar()
    metadata = {
        "title": sidebar.label or ui.title or spec.name[:100],
        "entry": ui.entry.removeprefix(UI_PATH),
        "icon": (sidebar.icon or "").removeprefix(UI_PATH),
        "pinned": ui.sidebar is not None,
    }
    return [{"type": "PAGE", "name": "ui", "metadata": metadata}]


def reader(spec: ContainerSpec, container: Container) -> Callable[[PurePosixPath, int], Awaitable[bytes]]:
    """Each HTML file first loads the script that gives `SentinelPlugin` over Plugbay's bridge."""
    about = {
        "plugin": {"id": spec.id, "name": spec.name, "version": spec.version},
        "types": {setting.key: setting.type for setting in spec.config},
    }
    script = (
        f'<script crossorigin src="{_KIT_SCRIPT}" data-about="{html.escape(json.dumps(about))}"></script>'
    )

    async def read(path: PurePosixPath, limit: int) -> bytes:
        content = await container.read(UI_PATH + quote(str(path)), limit)
        if path.suffix.lower() in (".html", ".htm") and (prologue := _PROLOGUE.match(content)):
            return prologue[0] + script.encode() + content[prologue.end() :]
        return content

    return read
