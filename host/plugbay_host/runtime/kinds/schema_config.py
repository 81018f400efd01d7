"""A config that a JSON Schema in the manifest describes. It is treated as the SDK treats a model."""

import asyncio
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import Any, Final
from urllib.parse import unquote

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError, to_jsonable_python

from plugbay_host.plugins.config_file import CONFIG_NAME
from plugbay_host.plugins.manifest import ManifestError
from plugbay_host.plugins.snapshot import Snapshot
from plugbay_host.runtime.services import Schemas
from plugbay_runner.config import AppliedConfig, apply_config
from plugbay_sdk.config_schema import WIDGETS

Schema = dict[str, Any]

_MAX_PARTS: Final = 10_000
_MAX_DEPTH: Final = 32
_HOST_TABLE: Final = "plugin"
_AS_IN_A_FORM: Final = {
    "minimum": "min",
    "maximum": "max",
    "maxLength": "max_length",
    "minItems": "min_items",
    "maxItems": "max_items",
    "enum": "choices",
}


class SchemaConfig:
    METHODS: Final = ("configure", "config_schema", "config_secrets")

    def __init__(self, snapshot: Snapshot, schemas: Schemas) -> None:
        self._snapshot = snapshot
        self._schemas = schemas

    async def answer(self, method: str, params: list[Any]) -> Any:
        work = {"configure": self._configure, "config_schema": self._form, "config_secrets": self._secrets}
        return await asyncio.to_thread(work[method], *params)  # type: ignore[arg-type]

    @cached_property
    def _schema(self) -> Schema:
        manifest = self._snapshot.manifest
        if manifest.config_schema is None:
            return {}
        try:
            return self._schemas.usable_schema({"type": "object"} | manifest.config_schema)
        except ValueError as error:
            raise self._unusable(error) from None

    @cached_property
    def _outline(self) -> Schema:
        """For defaults, secrets and the form, which look only at a setting's own keywords."""
        try:
            return _flattened(self._schema, self._schema, (), count())
        except ValueError as error:
            raise self._unusable(error) from None

    def _unusable(self, error: ValueError) -> ManifestError:
        path = self._snapshot.folder / self._snapshot.manifest.file
        return ManifestError(f"{path}: config_schema: {error}. Correct the manifest.")

    # As `apply_config` asks of a plugin

    def get_default_config(self) -> dict[str, Any]:
        return _completed(self._outline, {})

    def normalize_plugin_config(self, stored: dict[str, Any]) -> tuple[dict[str, Any], bool]:
        config = _completed(self._outline, to_jsonable_python(stored))
        described = _properties(self._outline)
        theirs = {key: value for key, value in config.items() if key != _HOST_TABLE or key in described}
        if self._schema and (problems := self._schemas.problems(self._schema, theirs)):
            raise ValidationError.from_exception_data("config", [_fault(each, theirs) for each in problems])
        return config, False

    # The protocol

    def _configure(self, on_disk: dict[str, Any] | None) -> AppliedConfig:
        settings = list(_settings(self._outline))
        applied = apply_config(self, on_disk, str(self._snapshot.folder / CONFIG_NAME))
        applied["comments"] = {".".join(path): s["description"] for path, s in settings if "description" in s}
        applied["secrets"] = self._secrets()
        return applied

    def _secrets(self) -> list[str]:
        return [path[-1] for path, setting in _settings(self._outline) if _is_secret(setting)]

    def _form(self, about: dict[str, str]) -> dict[str, Any]:
        tables = {name: each for name, each in _properties(self._outline).items() if _properties(each)}
        loose = {name: each for name, each in _properties(self._outline).items() if name not in tables}
        if loose:
            general = tables.get("general", self._outline | {"title": "General", "properties": {}})
            tables["general"] = general | {"properties": _properties(general) | loose}
        if not tables:
            return {}
        return {
            "plugin_id": about["plugin_id"],
            "plugin_info": {
                key: about[f"plugin_{key}"] for key in ("name", "version", "description", "author")
            },
            "sections": {name: _section(name, tables[name], order) for order, name in enumerate(tables)},
            "layout": {"type": "auto", "tabs": []},
        }


def _flattened(schema: Any, root: Schema, within: tuple[Any, ...], parts: Iterator[int]) -> Schema:
    """With the keywords of what it refers to, as generators write tables and optional settings."""
    if not isinstance(schema, dict) or any(schema is outer for outer in within):
        return {}
    if next(parts) > _MAX_PARTS or len(within) > _MAX_DEPTH:
        raise ValueError(f"has over {_MAX_PARTS:,} parts or {_MAX_DEPTH} levels once each $ref is followed")

    def inner(part: Any) -> Schema:
        return _flattened(part, root, (*within, schema), parts)

    choices = [each for key in ("anyOf", "oneOf") for each in schema.get(key, ()) if each != {"type": "null"}]
    options = list(map(inner, choices))
    bases = list(map(inner, (_referred(schema, root), *schema.get("allOf", ()))))
    own = schema | {"properties": {name: inner(each) for name, each in _properties(schema).items()}}
    if "items" in schema:
        own["items"] = inner(schema["items"])
    flat: Schema = {"writeOnly": True} if any(map(_is_secret, options)) else {}
    for each in (*bases, *(options if len(options) == 1 else ()), own):
        flat |= each | {"properties": _properties(flat) | _properties(each)}
    return flat


def _referred(schema: Schema, root: Schema) -> Any:
    found: Any = root
    for key in unquote(schema.get("$ref", "/")).removeprefix("#/").split("/"):
        found = found.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found


def _properties(schema: Schema) -> dict[str, Schema]:
    return {name: each for name, each in schema.get("properties", {}).items() if isinstance(each, dict)}


def _settings(schema: Schema, within: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Schema]]:
    for name, setting in _properties(schema).items():
        yield (*within, name), setting
        yield from _settings(setting, (*within, name))
        if isinstance(items := setting.get("items"), dict):
            yield from _settings(items, (*within, name))


def _completed(schema: Schema, given: dict[str, Any]) -> dict[str, Any]:
    config = dict(given)
    for name, setting in _properties(schema).items():
        if "default" in setting:
            config.setdefault(name, setting["default"])
        if isinstance(table := config.get(name, {}), dict) and (table := _completed(setting, table)):
            config[name] = table
    return config


def _fault(problem: str, config: dict[str, Any]) -> InitErrorDetails:
    where, found, message = problem.partition(": ")
    path = where.split(".") if found and where != "arguments" else []
    value: Any = config
    for key in path:
        value = value.get(key) if isinstance(value, dict) else value
    is_missing = problem.endswith("is a required property")
    error = PydanticCustomError("missing" if is_missing else "schema", "{text}", {"text": message or problem})
    return InitErrorDetails(type=error, loc=tuple(path), input=value)


def _is_secret(setting: Schema) -> bool:
    return bool(setting.get("writeOnly")) or setting.get("format") == "password"


def _section(name: str, table: Schema, order: int) -> dict[str, Any]:
    fields = {
        key: _field(key, setting) | {"order": position, "required": key in table.get("required", ())}
        for position, (key, setting) in enumerate(_properties(table).items())
    }
    about = {"name": name, "title": table.get("title", name), "description": table.get("description", "")}
    return about | {"collapsed": False, "order": order, "fields": fields}


def _field(name: str, setting: Schema) -> dict[str, Any]:
    kind = "select" if "enum" in setting else _type(setting)
    item = _type(setting.get("items")).replace("integer", "number")
    return {
        "name": name,
        "type": kind,
        "ui_type": "password" if _is_secret(setting) else WIDGETS[kind],
        "label": setting.get("title", name),
        "description": setting.get("description", ""),
        "default": setting.get("default"),
        "item_type": item if kind == "array" else None,
        **{theirs: setting.get(ours) for ours, theirs in _AS_IN_A_FORM.items()},
    }


def _type(setting: Any) -> str:
    named = setting.get("type") if isinstance(setting, dict) else None
    return named if isinstance(named, str) and named in WIDGETS else "string"
