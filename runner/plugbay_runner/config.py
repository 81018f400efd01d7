"""Give a plugin its config, and work out what its `config.toml` lacks.

Everything goes through the instance's own methods: plugins override them, and may have none.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from typing import Any, TypedDict

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from plugbay_runner.config_secrets import secret_names
from plugbay_sdk.config import (
    enabled_flag,
    file_key,
    is_plugin_config_class,
    merge_plugin_config_data,
    nested_models,
    plugin_table,
)
from plugbay_sdk.errors import CallFailed, ErrorCode
from plugbay_sdk.wording import MAX_REPORTED, field_problem, suggest

_HOST_KEYS = {"enabled", "config_version"}

_Model = type[BaseModel] | None


class AppliedConfig(TypedDict):
    """Plain data throughout, so it can cross the wire."""

    config: dict[str, Any]
    defaults: dict[str, Any]
    enabled: bool
    # Only what the file lacks, and a raised version. The operator's values are never sent back,
    # so a write cannot undo an edit made since the file was read.
    write: dict[str, Any] | None
    comments: dict[str, str]
    # The names of the settings that are marked as secret.
    secrets: list[str]
    warnings: list[str]


def apply_config(instance: Any, on_disk: dict[str, Any] | None, path: str) -> AppliedConfig:
    """Put `on_disk` (None: there is no file) in force, or raise and leave the last good config."""
    stored = on_disk or {}
    declared = getattr(instance, "config_model", None)
    model = declared if is_plugin_config_class(declared) else None
    warnings: list[str] = []
    try:
        defaults = dict(_call(instance, "get_default_config") or {})
    except Exception as error:
        defaults = {}
        warnings.append(f"{path}: the plugin's defaults are unavailable: {error}")

    data = deepcopy(stored or defaults)
    version = _newer_version(defaults, stored)
    if version and isinstance(data.setdefault("plugin", {}), dict):
        data["plugin"]["config_version"] = version
    try:
        config = _normalize(instance, data)
        if model is None:
            config, _ = merge_plugin_config_data(_missing(defaults, config, None), config)
        if (enabled := enabled_flag(stored)) is not None and "enabled" not in plugin_table(config):
            config["plugin"] = {**plugin_table(config), "enabled": enabled}
        _inject(instance, config)
    except (ValueError, OSError) as error:
        # Not chained: pydantic's own text quotes the value, which may be a secret.
        details = {"fields": _faults(error, stored)}
        raise CallFailed(ErrorCode.E_BAD_CONFIG, f"{path}: {_explain(error, stored)}", details) from None

    if enabled is None and "enabled" in plugin_table(stored):
        warnings.append(f"{path}: plugin.enabled: not a boolean, so it is ignored. Write true or false.")
    plain = _plain(config)
    for _, unknown in zip(range(MAX_REPORTED), _unknown_keys(stored, plain), strict=False):
        warnings.append(f"{path}: {unknown}")
    write = _missing(_writable(plain), stored, model) if defaults else {}
    if version and isinstance(stored.get("plugin", {}), dict):
        write.setdefault("plugin", {})["config_version"] = version
    return AppliedConfig(
        config=plain,
        defaults=_plain(defaults),
        enabled=enabled_flag(config) is not False and enabled is not False,
        write=write or None,
        secrets=secret_names(instance),
        comments=dict(_descriptions(model)) if model else {},
        warnings=warnings,
    )


def _call(instance: Any, method: str, *arguments: Any) -> Any:
    bound = getattr(instance, method, None)
    return bound(*arguments) if bound else None


def _normalize(instance: Any, data: dict[str, Any]) -> dict[str, Any]:
    normalized, _ = _call(instance, "normalize_plugin_config", data) or (data, False)
    return dict(normalized)


def _inject(instance: Any, config: dict[str, Any]) -> None:
    previous = _call(instance, "get_plugin_config_data")
    try:
        _call(instance, "set_plugin_config", deepcopy(config))
    except Exception:
        # An override may store the config first and reject it afterwards.
        with suppress(Exception):
            if _call(instance, "get_plugin_config_data") != previous:
                instance.set_plugin_config(previous)
        raise


def _newer_version(defaults: Mapping[str, Any], stored: Mapping[str, Any]) -> Any:
    """The plugin's config version if the file's is lower or missing, else None."""
    ours, theirs = (plugin_table(data).get("config_version") for data in (defaults, stored))
    if not ours or (theirs and _numbers(theirs) >= _numbers(ours)):
        return None
    return _plain(ours)


def _numbers(version: object) -> list[int]:
    release = re.search(r"\d{1,18}(\.\d{1,18})*", str(version))
    return [int(part) for part in release[0].split(".")] if release else []


def _missing(
    full: Mapping[str, Any], partial: Mapping[str, Any], model: _Model, *, top: bool = True
) -> dict[str, Any]:
    """What `partial` lacks of `full`, leaving free-form dicts alone.

    With no model to tell them apart, only top-level tables count as having fixed keys.
    """
    tables = nested_models(model) if model else {}
    missing = {}
    for key, value in full.items():
        if key not in partial:
            missing[key] = value
        elif isinstance(value, dict) and isinstance(partial[key], dict):
            fixed_keys = key in tables if model else top
            if fixed_keys and (inner := _missing(value, partial[key], tables.get(key), top=False)):
                missing[key] = inner
    return missing


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, Mapping):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if hasattr(value, "get_secret_value"):
        return _plain(value.get_secret_value())
    return to_jsonable_python(value, fallback=str)


def _writable(table: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null. A key left out gets its default again."""
    return {
        key: _writable(value) if isinstance(value, dict) else _writable_items(value)
        for key, value in table.items()
        if not _has_gap(value)
    }


def _writable_items(value: Any) -> Any:
    if isinstance(value, list):
        return [_writable(item) if isinstance(item, dict) else _writable_items(item) for item in value]
    return value


def _has_gap(value: Any) -> bool:
    return value is None or (isinstance(value, list) and any(map(_has_gap, value)))


def _descriptions(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str]]:
    tables = nested_models(model)
    for name, field in model.model_fields.items():
        key = file_key(name, field)
        if text := field.description or (key in tables and tables[key].__doc__):
            yield prefix + key, text.strip()
        if key in tables:
            yield from _descriptions(tables[key], f"{prefix}{key}.")


def _unknown_keys(stored: Any, config: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(stored, list) and isinstance(config, list) and len(stored) == len(config):
        for index, (written, kept) in enumerate(zip(stored, config, strict=True)):
            yield from _unknown_keys(written, kept, f"{prefix}{index}.")
    elif isinstance(stored, dict) and isinstance(config, dict):
        for key, value in stored.items():
            if key in config or (key == "plugin" and not prefix):
                yield from _unknown_keys(value, config.get(key, {}), f"{prefix}{key}.")
            elif not (prefix == "plugin." and key in _HOST_KEYS):
                yield f"{prefix}{key}: the plugin has no such setting. {suggest(key, config)}"


def _faults(error: Exception, stored: dict[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(error, ValidationError):
        return [{"path": [], "message": _redact(str(error), stored)}]
    return [
        {"path": list(problem["loc"]), "message": _redact(problem["msg"], problem["input"])}
        for problem in error.errors()[:MAX_REPORTED]
    ]


def _explain(error: Exception, stored: dict[str, Any]) -> str:
    if not isinstance(error, ValidationError):
        return f"{_redact(str(error), stored).rstrip('.')}. Correct the file and save it."
    problems = [field_problem(fault["path"], fault["message"]) for fault in _faults(error, stored)]
    lacks = all(fault["type"] == "missing" for fault in error.errors())
    fix = "Add it to the file" if lacks else "Correct the value, or remove its line to use the default"
    return f"{'; '.join(problems).rstrip('.')}. {fix}."


def _redact(message: str, value: Any) -> str:
    """Blank out `value` where a plugin's own validator quoted it."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            message = _redact(message, item)
    elif len(text := str(value).strip()) >= 4 and text in message:
        message = re.sub(rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])", "***", message)
    return message
