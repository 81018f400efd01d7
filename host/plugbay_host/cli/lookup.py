"""Finds a plugin on disk, for commands that need no daemon."""

from pathlib import Path

from plugbay_host.errors import UnknownPlugin
from plugbay_host.home import Home


def find_folder(home: Home, plugin_id: str) -> Path:
    from plugbay_host.plugins.discovery import discover

    found = discover(home)
    if plugin_id not in found:
        for each in found.values():
            if each.folder.name == plugin_id:
                raise UnknownPlugin(f"{plugin_id!r} is a folder's name. Use its plugin's id: {each.id}")
        known = ", ".join(map(repr, found)) or "none; is this the right --home?"
        raise UnknownPlugin(f"No plugin has the id {plugin_id!r}. {home.plugins} has: {known}")
    return found[plugin_id].folder
