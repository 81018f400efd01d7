"""A plugin's `config.toml`. It is the operator's file: an edit changes only what it must."""

import codecs
import datetime
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plugbay_host.documents import decode, parse_toml
from plugbay_host.errors import PlugbayError
from plugbay_host.files import UnreadableFile, mode_of, read_file, write_atomically
from plugbay_sdk.config import enabled_flag
lazy from plugbay_host.plugins.toml_edit import edit_toml, same

CONFIG_NAME = "config.toml"
MAX_CONFIG_BYTES = 4 * 2**20
MAX_DEPTH = 32

_KeyPath = tuple[str, ...]


class ConfigError(PlugbayError):
    """`config.toml` cannot be read or written. The file is as it was."""


def enabled_in(data: Mapping[str, Any]) -> bool:
    """Only a readable false disables a plugin."""
    return enabled_flag(data) is not False


class ConfigFile:
    def __init__(self, folder: Path) -> None:
        self.path = folder / CONFIG_NAME
        self.backup = folder / f"{CONFIG_NAME}.bak"

    def exists(self) -> bool:
        return self.path.is_symlink() or self.path.exists()

    def raw(self) -> bytes | None:
        try:
            return read_file(self.path, MAX_CONFIG_BYTES)
        except FileNotFoundError:
            return None
        except UnreadableFile as error:
            raise ConfigError(str(error)) from None

    def read(self) -> dict[str, Any]:
        """The file's values, or {} without a file. Dates and times come as ISO text, for the wire."""
        return self._parse(self.raw() or b"")

    def set_aside(self) -> None:
        """Rename a file that cannot be read, so that nothing in it is lost."""
        try:
            self.read()
        except ConfigError:
            self.path.rename(f"{self.path}.unreadable-{datetime.datetime.now():%Y%m%d-%H%M%S}")
        else:
            raise ConfigError(f"{self.path}: can be read, so it stays. Change its values instead.")

    def restore(self, raw: bytes | None) -> None:
        """Put back what `raw()` returned."""
        if raw is None:
            self.path.unlink(missing_ok=True)
        elif raw != self.raw():
            self._save(self.path, raw)

    def write(self, values: Mapping[str, Any], comments: Mapping[str, str]) -> None:
        """Merge `values` into the file, table by table. New keys get `comments`, by dotted key."""
        raw = self.raw()
        current = self._parse(raw or b"")
        self._edit(raw, current, _merged(current, self._plain(values)), comments)

    def set(self, dotted_key: str, value: Any) -> None:
        """Replace one value, even a whole table; None removes it. Quote a part that has dots in it."""
        self.replace(self.with_value(dotted_key, value))

    def replace(self, values: dict[str, Any], *, private: bool = False) -> None:
        """Make the file hold exactly `values`. With `private`, only its owner can read it afterwards."""
        raw = self.raw()
        if private and raw is not None and mode_of(self.path) != 0o600:
            self._save(self.path, raw, 0o600)
        self._edit(raw, self._parse(raw or b""), values, {})

    def with_changes(self, changes: dict[str, Any]) -> dict[str, Any]:
        """What `read` returns, under a JSON merge patch: tables merge, and None removes a key."""
        return dict(self._plain(_merged(self.read(), changes)))

    def with_value(self, dotted_key: str, value: Any) -> dict[str, Any]:
        """What `read` would return after `set`."""
        *parents, last = self._split(dotted_key)
        table = wanted = self.read()
        for parent in parents:
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                raise ConfigError(f"{self.path}: {dotted_key}: {parent!r} is not a table. Set it as a whole.")
        table[last] = value
        return dict(self._plain(wanted))

    def _edit(
        self, raw: bytes | None, current: dict[str, Any], wanted: dict[str, Any], comments: Mapping[str, str]
    ) -> None:
        if raw is not None and same(current, wanted):
            return
        text = edit_toml(decode(raw or b"", self.path, ConfigError), current, wanted, comments, self._reread)
        if text is None:
            raise ConfigError(f"{self.path}: this change cannot be made safely in place. Make it by hand.")
        data = (codecs.BOM_UTF8 if raw and raw.startswith(codecs.BOM_UTF8) else b"") + text.encode()
        if len(data) > MAX_CONFIG_BYTES:
            raise ConfigError(f"{self.path}: would pass {MAX_CONFIG_BYTES:,} bytes. Keep data elsewhere.")
        if raw is not None and not same(_merged(wanted, current), wanted):
            self._save(self.backup, raw)
        self._save(self.path, data)

    def _save(self, path: Path, data: bytes, mode: int | None = None) -> None:
        try:
            # Configs hold keys and passwords, so a new one is private, and a backup no less so.
            write_atomically(path, data, mode or mode_of(self.path) or 0o600)
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}. Free space there, or allow writing.") from None

    def _parse(self, data: bytes) -> dict[str, Any]:
        values: dict[str, Any] = self._plain(parse_toml(data, self.path, ConfigError))
        return values

    def _reread(self, text: str) -> dict[str, Any] | None:
        try:
            return self._parse(text.encode())
        except ConfigError, UnicodeError:
            return None

    def _split(self, dotted_key: str) -> list[str]:
        if '"' not in dotted_key and "'" not in dotted_key and all(parts := dotted_key.split(".")):
            return [part.strip() for part in parts]
        table: Any = self._reread(f"{dotted_key} = 0")
        parts = []
        while isinstance(table, dict) and len(table) == 1:
            ((part, table),) = table.items()
            parts.append(part)
        if table != 0:
            raise ConfigError(f"{self.path}: {dotted_key!r} is not a key. Write it like section.name.")
        return parts

    def _plain(self, value: Any, at: _KeyPath = ()) -> Any:
        """`value` in the types that both TOML and MessagePack have."""
        if len(at) > MAX_DEPTH:
            raise ConfigError(f"{self.path}: {at[0]}: is nested over {MAX_DEPTH} levels deep. Flatten it.")
        if isinstance(value, Mapping):
            return {str(k): self._plain(v, (*at, str(k))) for k, v in value.items() if v is not None}
        if isinstance(value, list | tuple):
            return [self._plain(item, (*at, str(index))) for index, item in enumerate(value)]
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise ConfigError(f"{self.path}: {'.'.join(at)}: the number is too large. Put it in quotes.")
        if not isinstance(value, str | int | float):
            kind = type(value).__name__
            raise ConfigError(f"{self.path}: {'.'.join(at)}: TOML has no {kind}. Use text or a number.")
        return value


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if nested else value
    return merged
