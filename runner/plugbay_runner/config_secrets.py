"""The settings that a config model marks as secret, at any depth. Its form shows only the top two levels."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, SecretBytes, SecretStr

from plugbay_sdk.config import file_key


def secret_names(instance: Any) -> list[str]:
    return sorted(set(_names(getattr(instance, "config_model", None), set())))


def _names(annotation: Any, seen: set[type]) -> Iterator[str]:
    for kind in _types_in(annotation):
        if issubclass(kind, BaseModel) and kind not in seen:
            seen.add(kind)
            for name, field in kind.model_fields.items():
                hints = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
                is_hinted = "password" in (
                    hints.get("input_type"),
                    hints.get("x-widget"),
                    hints.get("format"),
                )
                if (
                    is_hinted
                    or hints.get("secret")
                    or {SecretStr, SecretBytes} & set(_types_in(field.annotation))
                ):
                    yield from (name, file_key(name, field))
                yield from _names(field.annotation, seen)


def _types_in(annotation: Any) -> Iterator[type]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _types_in(argument)
    elif isinstance(annotation, type):
        yield annotation
