"""The base of every object in a manifest, whatever its format."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from plugbay_sdk.wording import suggest


class JsonObject(BaseModel):
    """Unknown keys are kept, to be warned of."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("should be an object, in { }")
        return {key: value for key, value in data.items() if value is not None}


def unknown_keys(value: object, place: str = "") -> Iterator[str]:
    """A warning for each key that no model at or below `value` has."""
    for at, model in models_in(value, place):
        for key in model.model_extra or ():
            yield f"{at}: {unknown_key(key, _fields(model))}".removeprefix(": ")


def unknown_key(key: str, known: Iterable[str]) -> str:
    return f"unknown key {key[:100]!r}. {suggest(key, known)}"


def models_in(value: object, place: str = "") -> Iterator[tuple[str, BaseModel]]:
    """Each model at or below `value`, after its dotted place."""
    if isinstance(value, list):
        for position, each in enumerate(value):
            yield from models_in(each, f"{place}.{position}")
    elif isinstance(value, BaseModel):
        yield place, value
        for key, name in _fields(value).items():
            yield from models_in(getattr(value, name), f"{place}.{key}".lstrip("."))


def _fields(model: BaseModel) -> dict[str, str]:
    """Each field's name, by its key in the file."""
    return {field.alias or name: name for name, field in type(model).model_fields.items()}
