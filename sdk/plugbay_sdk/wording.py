"""How every layer words a bad field and a misspelt name."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Final, Protocol

MAX_REPORTED: Final = 20


class Invalid(Protocol):
    """pydantic's `ValidationError`, or a framework's own in its shape."""

    def errors(self) -> Sequence[Mapping[str, Any]]: ...


def field_problem(path: Iterable[object], cause: str) -> str:
    return f"{'.'.join(map(str, path)) or 'top level'}: {cause.removeprefix('Value error, ')}"


def field_problems(error: Invalid, most: int = MAX_REPORTED) -> str:
    """Each bad field with its cause, and without its value, which may be a secret."""
    return "; ".join(field_problem(each["loc"], each["msg"]) for each in error.errors()[:most])


def suggest(word: str, known: Iterable[str], otherwise: str = "Remove it.") -> str:
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(word[:100].lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else otherwise
