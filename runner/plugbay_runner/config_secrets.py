"""The settings that a config model marks as secret, at any depth. Its form shows only the top two levels."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, SecretBytes, SecretStr
from pydantic.fields import FieldInfo

from plugbay_sdk.config import file_key
from plugbay_sdk.config_schema import field_hints


def secret_names(instance: Any) -> list[str]:
    return sorted(set(_names(getattr(instance, "config_model", None), set())))


def _names(annotation: Any, seen: set[type]) -> Iterator[str]:
    for kind in _types_in(annotation):
        if issubclass(kind, BaseModel) and kind not in seen:
            seen.add(kind)
            for name, field in kind.model_fields.items():
                if _is_secret(field):
                    yield from (name, file_key(name, field))
                yield from _names(field.annotation, seen)


def _is_secret(field: FieldInfo) -> bool:
    hints = field_hints(field)
    return (
        "password" in map(hints.get, ("input_type", "x-widget", "format"))
        or bool(hints.get("secret"))
        or not {SecretStr, SecretBytes}.isdisjoint(_types_in(field.annotation))
    )


def _types_in(annotation: Any) -> Iterator[type]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _types_in(argument)
    elif isinstance(annotation, type):
        yield annotation
