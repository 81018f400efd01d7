"""The settings that a config model marks as secret, at any depth. Its form shows only the top two levels."""

from collections.abc import Iterator
from typing import Any, NewType, TypeAliasType, get_args, get_origin

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo

from plugbay_sdk.config import file_key
from plugbay_sdk.config_schema import field_hints


def secret_names(instance: Any) -> list[str]:
    return sorted(set(_names(getattr(instance, "config_model", None), set())))


def _names(annotation: Any, seen: set[type]) -> Iterator[str]:
    for part in _parts(annotation):
        if isinstance(part, type) and issubclass(part, BaseModel) and part not in seen:
            seen.add(part)
            for name, field in part.model_fields.items():
                if any(map(_marks_a_secret, (field, *_parts(field.annotation)))):
                    yield from (name, file_key(name, field))
                yield from _names(field.annotation, seen)


def _marks_a_secret(part: object) -> bool:
    if isinstance(part, FieldInfo):
        hints = field_hints(part)
        return "password" in map(hints.get, ("input_type", "x-widget", "format")) or bool(hints.get("secret"))
    return isinstance(part, type) and issubclass(part, Secret | SecretStr | SecretBytes)


def _parts(annotation: Any, within: tuple[TypeAliasType, ...] = ()) -> Iterator[object]:
    """The types and `Field`s that it is made of. An alias may contain itself."""
    if isinstance(annotation, TypeAliasType):
        if annotation not in within:
            yield from _parts(annotation.__value__, (*within, annotation))
    elif isinstance(annotation, NewType):
        yield from _parts(annotation.__supertype__, within)
    elif origin := get_origin(annotation):
        for part in (origin, *get_args(annotation)):
            yield from _parts(part, within)
    else:
        yield annotation
