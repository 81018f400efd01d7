"""What the declarations share."""

from collections.abc import Sequence
from typing import Annotated, Any, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

Id = Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[\w-]+$")]
Brief = Annotated[str, Field(max_length=200)]
Prose = Annotated[str, Field(min_length=1, max_length=8000)]
Words = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=20)]], Field(min_length=1, max_length=20)
]


class Spec(BaseModel):
    model_config = ConfigDict(
        defer_build=True,
        extra="allow",
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        populate_by_name=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("should be an object, in { }")
        return {key: value for key, value in data.items() if value is not None}


class _Identified(Protocol):
    id: str


_Entries = TypeVar("_Entries", bound=Sequence[_Identified])


def unique(entries: _Entries) -> _Entries:
    first: dict[str, int] = {}
    for position, entry in enumerate(entries):
        if (earlier := first.setdefault(entry.id, position)) != position:
            raise ValueError(f"entries {earlier} and {position} both have the id {entry.id!r}")
    return entries
