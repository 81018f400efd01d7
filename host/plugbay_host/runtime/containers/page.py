"""A container's `/ui/` as a page of the console."""

from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from plugbay_host.plugins.container_spec import UI_PATH, ContainerSpec, Sidebar
from plugbay_host.runtime.containers.container import Container
from plugbay_host.runtime.kinds.page_script import with_script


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

    async def read(path: PurePosixPath, limit: int) -> bytes:
        content = await container.read(UI_PATH + quote(str(path)), limit)
        return with_script(path, content, "sentinel.js", about)

    return read
