"""Config models: their defaults, and how an operator's values are merged and validated."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from pydantic import AliasChoices, BaseModel, Field
from pydantic.fields import FieldInfo
from pydantic_core import SchemaValidator, core_schema

from plugbay_sdk.aliases import fields_of
from plugbay_sdk.config_schema import (
    PluginConfigBase,
    build_plugin_default_config,
    generate_plugin_config_schema,
    is_plugin_config_class,
)

__all__ = [
    "Field",
    "PluginConfigBase",
    "PluginConfigVersionError",
    "build_plugin_default_config",
    "extract_plugin_config_version",
    "generate_plugin_config_schema",
    "is_plugin_config_class",
    "merge_plugin_config_data",
    "normalize_config",
    "rebuild_plugin_config_data",
    "validate_plugin_config",
]

_LAX_BOOL = SchemaValidator(core_schema.bool_schema())


class PluginConfigVersionError(ValueError):
    """`plugin.config_version` is missing or blank."""


def extract_plugin_config_version(config_data: Mapping[str, Any]) -> str:
    version = str(plugin_table(config_data).get("config_version") or "").strip()
    if not version:
        raise PluginConfigVersionError('No config version. Add config_version = "1.0.0" under [plugin].')
    return version


def merge_plugin_config_data(
    default_config: Mapping[str, Any], current_config: Mapping[str, Any]
) -> tuple[dict[str, Any], bool]:
    """Fill missing keys at every dict level. The flag says whether any was missing."""
    merged = deepcopy(dict(current_config))
    changed = False
    for key, default in default_config.items():
        if key not in merged:
            merged[key], changed = deepcopy(default), True
        elif isinstance(default, Mapping) and isinstance(merged[key], Mapping):
            merged[key], filled = merge_plugin_config_data(default, merged[key])
            changed |= filled
    return merged, changed


def rebuild_plugin_config_data(
    default_config: Mapping[str, Any], current_config: Mapping[str, Any]
) -> dict[str, Any]:
    """The defaults' keys and version, with the current values."""
    rebuilt = deepcopy(dict(default_config))
    for key, default in default_config.items():
        if key == "config_version" or key not in current_config:
            continue
        current = current_config[key]
        nested = isinstance(default, Mapping) and isinstance(current, Mapping)
        rebuilt[key] = rebuild_plugin_config_data(default, current) if nested else deepcopy(current)
    return rebuilt


def validate_plugin_config[Config: PluginConfigBase](
    config_class: type[Config], config_data: Mapping[str, Any]
) -> Config:
    return config_class.model_validate(dict(config_data))


def normalize_config(
    config_class: type[PluginConfigBase], data: Mapping[str, Any] | None
) -> tuple[dict[str, Any], bool]:
    """Fill in defaults, validate and coerce. The flag says whether the result differs from `data`.

    The result has the keys of the file (aliases, where fields have them), so it validates again.
    """
    defaults = config_class()
    if not data:
        return _dump(defaults), True
    filled = _fill(config_class, _dump(defaults), deepcopy(dict(data)))
    normalized = _dump(validate_plugin_config(config_class, filled))
    return normalized, normalized != data


def plugin_table(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """The `[plugin]` table, which holds `enabled` and `config_version`."""
    table = data.get("plugin")
    return table if isinstance(table, Mapping) else {}


def enabled_flag(data: Mapping[str, Any]) -> bool | None:
    """`plugin.enabled`, also when spelt `"off"` or `0`. None if it is absent or no boolean."""
    try:
        return bool(_LAX_BOOL.validate_python(plugin_table(data).get("enabled")))
    except ValueError:
        return None


def file_key(name: str, field: FieldInfo) -> str:
    """The key that sets this field in `config.toml`."""
    return next(iter(_aliases(field)), name)


def nested_models(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    """The fields that are tables with fixed keys, as opposed to free-form dicts, by file key."""
    return {
        file_key(name, field): field.annotation
        for name, field in fields_of(model).items()
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
    }


def _aliases(field: FieldInfo) -> list[str]:
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return [choice for choice in choices if isinstance(choice, str)]


def _fill(model: type[BaseModel], defaults: Mapping[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    # Free-form dicts are not entered: an entry that the operator removed must stay removed.
    tables = nested_models(model)
    keys = {file_key(name, field) for name, field in model.model_fields.items()}
    for name, field in model.model_fields.items():
        key = file_key(name, field)
        for spelling in (*_aliases(field), name):
            if key not in data and spelling in data and spelling not in keys:
                data[key] = data.pop(spelling)
        if key not in defaults:
            continue
        if key not in data:
            data[key] = defaults[key]
        elif key in tables and isinstance(data[key], dict) and isinstance(defaults[key], dict):
            _fill(tables[key], defaults[key], data[key])
    return data


def _dump(config: BaseModel) -> dict[str, Any]:
    # `by_alias=True` would use serialisation aliases, which validation need not accept.
    dumped: dict[str, Any] = _with_file_keys(config, config.model_dump(by_alias=False))
    return dumped


def _with_file_keys(value: Any, dumped: Any) -> Any:
    if isinstance(value, BaseModel) and isinstance(dumped, dict):
        keys = {name: file_key(name, field) for name, field in type(value).model_fields.items()}
        values = dict(value)
        return {keys.get(name, name): _with_file_keys(values.get(name), v) for name, v in dumped.items()}
    if isinstance(value, dict) and isinstance(dumped, dict):
        return {key: _with_file_keys(value.get(key), item) for key, item in dumped.items()}
    if isinstance(value, list) and isinstance(dumped, list) and len(value) == len(dumped):
        return list(map(_with_file_keys, value, dumped, strict=True))
    return dumped
