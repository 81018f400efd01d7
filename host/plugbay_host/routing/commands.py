"""Finds the command that a text asks for.

Commands are tried in the catalog's order and the first hit wins. They are indexed by the literal
text they start with, so a message costs the same among five commands or five thousand.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Final
from weakref import WeakKeyDictionary, WeakValueDictionary

from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.patterns import THREAD_SECONDS, BadPattern, Pattern
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.chats import ChatRecord

_INDEXED_LENGTH: Final = 24
# Compiling more would stall the host. Later ones are compiled, and reported, on first use.
_CHECKED_AT_LOAD: Final = 200


@dataclass(slots=True)
class Match:
    command: Component
    # The text in which it was found.
    text: str
    groups: dict[str, str | None]


@dataclass(slots=True, eq=False)
class _Entry:
    command: Component
    pattern: Pattern | None
    aliases: tuple[str, ...]
    # Every text that it matches starts with one of these.
    starts: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.starts = {*self.aliases, self.pattern.prefix} if self.pattern else set(self.aliases)


class Commands:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._commands: list[Component] = []
        self._entries: dict[Component, _Entry] = {}
        self._positions: dict[Component, int] = {}
        self._by_start: dict[str, set[_Entry]] = {}
        self._lengths: list[int] = []
        # Shared between generations, so that a reload compiles only what it changed.
        self._patterns: WeakValueDictionary[str, Pattern] = WeakValueDictionary()
        self._checked: WeakKeyDictionary[Generation, list[_Entry]] = WeakKeyDictionary()
        catalog.checks.append(self._check)

    async def find(self, texts: list[str], chat: ChatRecord) -> Match | None:
        """The first command that applies in this chat and matches one of `texts`."""
        self.refresh()
        for entry in self._candidates(texts):
            command = entry.command
            if not command.enabled or not command.allows(chat.id, chat.platform, chat.group_id):
                continue
            for text in texts:
                if (groups := await self._groups(entry, text)) is not None:
                    return Match(command, text, groups)
        return None

    def refresh(self) -> None:
        """Catch up with the catalog, and report the commands that an earlier one hides."""
        if (commands := self._catalog.of_type("COMMAND")) is self._commands:
            return
        before, self._commands = self._positions, commands
        self._positions = dict(zip(commands, count()))
        changed = [
            *map(self._remove, set(before).difference(self._positions)),
            *map(self._add, set(self._positions).difference(before)),
        ]
        self._lengths = sorted(set(map(len, self._by_start)))
        affected = self._affected_by(changed)
        rivals = self._candidates({start for entry in affected for start in entry.starts})
        for entry, conflict in _conflicts(rivals):
            if entry in affected:
                self._warn(entry, conflict)

    def _add(self, command: Component) -> _Entry:
        self._entries[command] = entry = self._entry(command)
        for key in _keys(entry.starts):
            self._by_start.setdefault(key, set()).add(entry)
        return entry

    def _remove(self, command: Component) -> _Entry:
        entry = self._entries.pop(command)
        for key in _keys(entry.starts):
            self._by_start[key].remove(entry)
            if not self._by_start[key]:
                del self._by_start[key]
        return entry

    def _affected_by(self, changed: list[_Entry]) -> set[_Entry]:
        """The commands that start as these do, or with one of their aliases."""
        keys = _keys(start for entry in changed for start in entry.starts)
        aliases = _keys(alias for entry in changed for alias in entry.aliases)
        for length in set(map(len, aliases)):
            keys.update(key for key in self._by_start if key[:length] in aliases)
        return {entry for key in keys for entry in self._by_start.get(key, ())}

    def _entry(self, command: Component) -> _Entry:
        source = command.metadata.get("command_pattern")
        aliases = command.metadata.get("aliases")
        aliases = aliases if isinstance(aliases, list) else [aliases]
        return _Entry(
            command,
            self._patterns.setdefault(source, Pattern(source))
            if source and isinstance(source, str)
            else None,
            tuple(alias for alias in aliases if alias and isinstance(alias, str)),
        )

    def _check(self, candidate: Generation) -> None:
        commands = [component for component in candidate.components.values() if component.type == "COMMAND"]
        self._checked[candidate] = entries = list(map(self._entry, commands[:_CHECKED_AT_LOAD]))
        for entry in entries:
            try:
                _ = entry.pattern and entry.pattern.compiled
            except BadPattern as error:
                candidate.warn(f"Command {entry.command.name!r} {_unusable(error)}.")

    def _candidates(self, texts: Collection[str]) -> Iterable[_Entry]:
        by_start = self._by_start
        found = {
            entry for text in texts for length in self._lengths for entry in by_start.get(text[:length], ())
        }
        return sorted(found, key=self._position) if len(found) > 1 else found

    def _position(self, entry: _Entry) -> int:
        return self._positions[entry.command]

    async def _groups(self, entry: _Entry, text: str) -> dict[str, str | None] | None:
        try:
            if entry.pattern and (found := await entry.pattern.search(text)):
                return found.groupdict()
        except BadPattern as error:
            entry.pattern = None
            self._warn(entry, _unusable(error))
        except TimeoutError:
            self._warn(
                entry,
                f"has a pattern that ran for over {THREAD_SECONDS:g} s on a message, which counts as no "
                "match. Remove nested repeats such as (a+)+",
            )
        return {} if text.startswith(entry.aliases) else None

    def _warn(self, entry: _Entry, problem: str) -> None:
        plugin = self._catalog.plugins.get(entry.command.plugin_id)
        if plugin and plugin.current:
            plugin.current.warn(f"Command {entry.command.name!r} {problem}.")


def _keys(starts: Iterable[str]) -> set[str]:
    return {start[:_INDEXED_LENGTH] for start in starts}


def _conflicts(entries: Iterable[_Entry]) -> Iterator[tuple[_Entry, str]]:
    patterns: dict[str, Component] = {}
    aliases: dict[str, Component] = {}
    lengths: set[int] = set()
    for entry in entries:
        command = entry.command
        if entry.pattern and (earlier := patterns.get(entry.pattern.source)):
            yield entry, f"has the same pattern as {earlier.full_name}, which wins. Change or disable one"
        for alias in {start[:length] for start in entry.starts for length in lengths} & aliases.keys():
            earlier = aliases[alias]
            yield entry, f"is hidden by the alias {alias!r} of {earlier.full_name}. Change or disable one"
        if command.enabled and not command.scoped:
            if entry.pattern:
                patterns.setdefault(entry.pattern.source, command)
            for alias in entry.aliases:
                aliases.setdefault(alias, command)
                lengths.add(len(alias))


def _unusable(error: BadPattern) -> str:
    return f"has a pattern that cannot be used: {error}. Correct it"
