"""What the declarations share."""

from collections.abc import Sequence
from typing import Annotated, Protocol

from pydantic import ConfigDict, Field

from plugbay_host.plugins.json_object import JsonObject

Id = Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[\w-]+$")]
Brief = Annotated[str, Field(max_length=200)]
Prose = Annotated[str, Field(min_length=1, max_length=8000)]
Words = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=20)]], Field(min_length=1, max_length=20)
]


class Spec(JsonObject):
    model_config = ConfigDict(defer_build=True, str_strip_whitespace=True, populate_by_name=True)


class _Identified(Protocol):
    id: str


def unique[Entries: Sequence[_Identified]](entries: Entries) -> Entries:
    first: dict[str, int] = {}
    for position, entry in enumerate(entries):
        if (earlier := first.setdefault(entry.id, position)) != position:
            raise ValueError(f"entries {earlier} and {position} both have the id {entry.id!r}")
    return entries
