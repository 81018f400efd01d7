"""Change the values in a TOML text and keep its comments, order and line endings."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Item, Table


def same(left: Any, right: Any) -> bool:
    """Equality in which 1, 1.0 and true differ, and nan equals itself."""
    return json.dumps(left, sort_keys=True) == json.dumps(right, sort_keys=True)


def edit_toml(
    text: str,
    current: dict[str, Any],
    wanted: dict[str, Any],
    comments: Mapping[str, str],
    parse: Callable[[str], dict[str, Any] | None],
) -> str | None:
    """Turn `text`, which holds `current`, into one that `parse` reads as `wanted`. None if that fails."""
    crlf = text.count("\r\n") == text.count("\n") > 0
    # tomlkit can go wrong among dotted keys and tables split across the file. Inline values are safe there.
    for inline in (False, True):
        with suppress(TOMLKitError, ValueError, LookupError):
            document = tomlkit.parse(text.replace("\r\n", "\n") if crlf else text)
            _Editor(comments, inline).update(document, current, wanted, "")
            edited = document.as_string().replace("\n", "\r\n") if crlf else document.as_string()
            if same(parse(edited), wanted):
                return edited
    return None


@dataclass(frozen=True)
class _Editor:
    comments: Mapping[str, str]
    inline: bool

    def update(self, table: Any, current: dict[str, Any], wanted: dict[str, Any], prefix: str) -> None:
        editor = _Editor({}, inline=True) if isinstance(table, InlineTable) else self
        for key in current.keys() - wanted.keys():
            del table[key]
        # Plain values first: after a [header] they would belong to that table.
        for key, value in sorted(wanted.items(), key=lambda entry: _has_header(entry[1])):
            if key not in current:
                editor._add(table, key, value, prefix + key)
            elif same(current[key], value):
                continue
            elif self._edits_in_place(current[key], value):
                editor.update(table[key], current[key], value, f"{prefix}{key}.")
            elif self.inline and _has_header(current[key]):
                del table[key]
                table[key] = _inline(value)
            else:
                table[key] = _inline(value) if editor.inline else value

    def _edits_in_place(self, old: Any, new: Any) -> bool:
        if not (isinstance(old, dict) and isinstance(new, dict)):
            return False
        return not self.inline or bool(old.keys() & new.keys())

    def _add(self, table: Any, key: str, value: Any, dotted_key: str) -> None:
        if self.inline:
            table[key] = _inline(value)
            return
        lines = ["".join(filter(str.isprintable, line)).strip() for line in self._comment(dotted_key)]
        if isinstance(value, dict):
            item: Item = tomlkit.table(is_super_table=False)
            self.update(item, {}, value, f"{dotted_key}.")
            if lines:
                item.comment(lines[0])
        else:
            item = tomlkit.item(value)

        # Comments at the end of a table introduce the next one, so the new key goes above them.
        body = table.value.body if isinstance(table, Table) else []
        tail = []
        while body and body[-1][0] is None and any(name is not None for name, _ in body):
            tail.append(body.pop())
        table[key] = item
        body.extend(reversed(tail))
        if not _has_header(value) and isinstance(table, Table | Container):
            item.trivia.indent = "".join(f"# {line}\n" for line in lines if line) + item.trivia.indent

    def _comment(self, dotted_key: str) -> list[str]:
        return self.comments.get(dotted_key, "").splitlines()


def _has_header(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, dict) for item in value)
    return isinstance(value, dict)


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return value
