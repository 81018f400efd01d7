"""A plugin's config as a form: read without its secrets, and saved only once the plugin accepts it."""

import asyncio
import hmac
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.config_file import MAX_DEPTH, ConfigError, ConfigFile
from plugbay_host.plugins.config_secrets import KeyPath, MisplacedSecret, Secrets
from plugbay_host.plugins.snapshot import Snapshot, take_snapshot
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.fleet import Fleet
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_host.runtime.plugin import Plugin
from plugbay_host.runtime.services import Services
from plugbay_sdk.errors import CallFailed, ErrorCode


@dataclass(frozen=True, slots=True)
class FieldError:
    # Empty when the fault lies with no single field.
    path: list[str | int]
    message: str


class ConfigRefused(PlugbayError):
    def __init__(self, fields: list[FieldError]) -> None:
        faults = (f"{'.'.join(map(str, each.path))}: {each.message}".removeprefix(": ") for each in fields)
        super().__init__(f"Nothing was saved. {'; '.join(faults)}")
        self.fields = fields


@dataclass(frozen=True, slots=True)
class ConfigView:
    form: dict[str, Any]
    values: dict[str, Any]
    revision: str
    # Why the file cannot be read, or the plugin could not be asked for its form.
    error: str | None
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class _Form:
    """`snapshot` is the version that gave it, and that will judge a change."""

    snapshot: Snapshot | None
    schema: dict[str, Any]
    secrets: Secrets
    error: str | None = None


class ConfigEditor:
    def __init__(self, fleet: Fleet, services: Services) -> None:
        self._fleet = fleet
        self._services = services
        # By plugin, since judging a change waits for that plugin's own code.
        self._saving: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # A plain digest of the file would let its secrets be guessed.
        self._revision_key = os.urandom(16)

    async def view(self, plugin_id: str) -> ConfigView:
        plugin = self._fleet[plugin_id]
        return await self._view(plugin, await self._form(plugin), [])

    async def change(
        self, plugin_id: str, changes: dict[str, Any], revision: str | None = None, *, save: bool = True
    ) -> ConfigView:
        """`changes` is a JSON merge patch. Returns once the plugin has been given the result."""
        plugin = self._fleet[plugin_id]
        file = ConfigFile(plugin.found.folder)
        form = await self._form(plugin)
        if form.snapshot is None:
            raise PlugbayError(f"Nothing was saved. {form.error}")
        async with self._saving[plugin_id]:
            stored, seen = await asyncio.to_thread(self._read, file)
            self._require_unchanged(file, seen, revision or seen)
            wanted = await asyncio.to_thread(_wanted, file, changes, form.secrets, stored)
            warnings = await self._validate(form.snapshot, wanted, form.secrets, stored)
            if save:
                # A secret that is removed stays in the backup.
                private = any(map(form.secrets.within, (wanted, stored)))
                await asyncio.to_thread(self._write, file, wanted, seen, private)
        if save:
            plugin.config_changed()
            await plugin.queue.catch_up()
        return await self._view(plugin, form, warnings)

    async def set_aside(self, plugin_id: str) -> ConfigView:
        plugin = self._fleet[plugin_id]
        async with self._saving[plugin_id]:
            await asyncio.to_thread(ConfigFile(plugin.found.folder).set_aside)
        plugin.config_changed()
        await plugin.queue.catch_up()
        return await self.view(plugin_id)

    async def _view(self, plugin: Plugin, form: _Form, warnings: list[str]) -> ConfigView:
        try:
            stored, revision = await asyncio.to_thread(self._read, ConfigFile(plugin.found.folder))
        except ConfigError as error:
            return ConfigView(form.schema, {}, "", str(error), warnings)
        values = await asyncio.to_thread(form.secrets.hide, stored)
        return ConfigView(form.schema, values, revision, form.error, warnings)

    async def _form(self, plugin: Plugin) -> _Form:
        """From the running version, or else the source on disk, or else the last good version."""
        try:
            if (current := plugin.current) and current.phase is Phase.LOADED:
                return await self._ask(current)
            if plugin.found.blocked:
                raise PlugbayError(plugin.found.error)
            try:
                return await self._ask_anew(await asyncio.to_thread(take_snapshot, plugin.found.folder))
            except lifecycle.FAILURES:
                if not (last_good := plugin.history.record.current):
                    raise
                return await self._ask_anew(await plugin.history.snapshot(last_good))
        except lifecycle.FAILURES as error:
            why = f"The plugin cannot say what its settings are: {lifecycle.describe(error)}"
            return _Form(None, {}, Secrets({}, all_text=True), why)

    async def _ask_anew(self, snapshot: Snapshot) -> _Form:
        async with self._fleet.inspecting(snapshot) as generation:
            try:
                await lifecycle.prepare(generation, None, self._services)
            except CallFailed as error:
                # One that refuses its own defaults is the very one whose form is needed.
                if error.code is not ErrorCode.E_BAD_CONFIG:
                    raise
            return await self._ask(generation)

    async def _ask(self, generation: Generation) -> _Form:
        timeout = self._services.settings.runtime.capability_timeout
        schema, declared = await lifecycle.config_schema(generation, timeout), []
        try:
            declared = await generation.request("config_secrets", [], timeout, "list of secrets")
        except CallFailed as error:
            if error.code is not ErrorCode.E_METHOD_NOT_ALLOWED:
                raise
        secrets = Secrets(schema, map(str, declared) if isinstance(declared, list) else ())
        secrets.annotate(schema)
        return _Form(generation.snapshot, schema, secrets)

    async def _validate(
        self, snapshot: Snapshot, wanted: dict[str, Any], secrets: Secrets, stored: dict[str, Any]
    ) -> list[str]:
        """In a runner of its own, so that the serving one never sees a config that is not saved."""
        try:
            async with self._fleet.inspecting(snapshot) as generation:
                accepted = await lifecycle.prepare(generation, wanted, self._services)
        except CallFailed as error:
            faults = list(_faults(error)) or [([], lifecycle.describe(error))]
            raise ConfigRefused(
                [FieldError(path, secrets.scrub(message, wanted, stored)) for path, message in faults]
            ) from None
        return accepted.warnings

    def _read(self, file: ConfigFile) -> tuple[dict[str, Any], str]:
        revision = hmac.new(self._revision_key, file.raw() or b"", "sha256").hexdigest()[:16]
        return file.read(), revision

    def _write(self, file: ConfigFile, wanted: dict[str, Any], seen: str, private: bool) -> None:
        self._require_unchanged(file, self._read(file)[1], seen)
        file.replace(wanted, private=private)

    def _require_unchanged(self, file: ConfigFile, revision: str, expected: str) -> None:
        if revision != expected:
            raise PlugbayError(f"Nothing was saved: {file.path} has changed meanwhile. Read it again.")


def changed_keys(changes: dict[str, Any], depth: int = 2) -> Iterator[str]:
    """For the audit log. Deeper keys may be the operator's data, not the plugin's names."""
    for key, value in changes.items():
        if isinstance(value, dict) and depth > 1:
            yield from (f"{key}.{inner}" for inner in changed_keys(value, depth - 1))
        else:
            yield key


def _wanted(file: ConfigFile, changes: dict[str, Any], secrets: Secrets, stored: dict[str, Any]) -> Any:
    _require_shallow(changes, ())
    try:
        return _keep_floats(file.with_changes(secrets.restore(changes, secrets.within(stored))), stored)
    except MisplacedSecret as error:
        raise ConfigRefused([FieldError(list(error.path), str(error))]) from None
    except ConfigError as error:
        raise ConfigRefused([FieldError([], str(error))]) from None


def _require_shallow(value: Any, at: KeyPath) -> None:
    if len(at) > MAX_DEPTH:
        raise ConfigRefused([FieldError([at[0]], f"It is nested over {MAX_DEPTH} levels deep. Flatten it.")])
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _require_shallow(item, (*at, key))


def _keep_floats(new: Any, old: Any) -> Any:
    """JavaScript writes 1.0 as 1."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: _keep_floats(value, old.get(key)) for key, value in new.items()}
    if isinstance(new, list) and isinstance(old, list) and old and all(type(each) is float for each in old):
        return [_keep_floats(each, old[0]) for each in new]
    return float(new) if type(new) is int and type(old) is float else new


def _faults(error: CallFailed) -> Iterator[tuple[list[str | int], str]]:
    with suppress(TypeError, KeyError):  # The runner is the plugin's, and may answer anything.
        for fault in error.details.get("fields", ()):
            yield (
                [part if isinstance(part, int) else str(part) for part in fault["path"]],
                str(fault["message"]),
            )
