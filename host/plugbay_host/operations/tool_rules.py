"""Changing a tool's rule in `plugbay.toml`, and in the running host with it."""

import asyncio
import codecs
import tomllib
from copy import deepcopy
from typing import Any

from plugbay_host.documents import decode, parse_toml
from plugbay_host.files import read_file, write_atomically
from plugbay_host.home import Home
from plugbay_host.routing.catalog import Catalog
from plugbay_host.settings import MAX_SETTINGS_BYTES, Settings, SettingsError, load_settings
from plugbay_host.settings.agent import ToolRule
lazy from plugbay_host.plugins.toml_edit import edit_toml


class ToolRules:
    def __init__(self, home: Home, settings: Settings, catalog: Catalog) -> None:
        self._home = home
        self._settings = settings
        self._catalog = catalog
        self._turn = asyncio.Lock()

    async def set(self, plugin_id: str, tool: str, rule: ToolRule) -> None:
        """`tool` may be `*`. A rule that says nothing is removed."""
        async with self._turn:
            try:
                await asyncio.to_thread(self._write, plugin_id, tool, rule.model_dump(exclude_none=True))
            except OSError as error:
                raise SettingsError(
                    f"{self._home.settings_file}: {error.strerror or error}. Allow writing, or edit it."
                ) from None
            before = self._settings.for_plugin(plugin_id)
            rules = {name: each for name, each in (before.tools | {tool: rule}).items() if each != ToolRule()}
            self._settings.plugins[plugin_id] = before.model_copy(update={"tools": rules})
            self._catalog.touch()

    def _write(self, plugin_id: str, tool: str, rule: dict[str, Any]) -> None:
        load_settings(self._home)  # Reports a file that was broken since the host started.
        path = self._home.settings_file.resolve()
        raw = read_file(path, MAX_SETTINGS_BYTES) if path.exists() else b""
        current = parse_toml(raw, path, SettingsError)
        wanted = deepcopy(current)
        _put(wanted, ["plugins", plugin_id, "tools", tool], rule)
        if wanted == current:
            return
        text = edit_toml(decode(raw, path, SettingsError), current, wanted, {}, tomllib.loads)
        if text is None:
            raise SettingsError(f"{path}: this change cannot be made safely in place. Make it by hand.")
        mark = codecs.BOM_UTF8 if raw.startswith(codecs.BOM_UTF8) else b""
        write_atomically(path, mark + text.encode(), None if raw else 0o600)


def _put(table: dict[str, Any], path: list[str], value: dict[str, Any]) -> None:
    """Tables that are left empty go too."""
    key, *rest = path
    if rest:
        _put(table.setdefault(key, {}), rest, value)
    else:
        table[key] = value
    if not table[key]:
        del table[key]
