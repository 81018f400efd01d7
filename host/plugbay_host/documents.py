"""Parsing the files that people edit by hand, with errors that say where and what to do."""

import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from plugbay_host.errors import PlugbayError

MAX_REPORTED = 20

# tomllib needs time and memory in the square of a dotted key's length.
_ENDLESS_KEY = re.compile(
    r"""(?:^|[{,])[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){100}""",
    re.MULTILINE,
)

# What a Chinese input method or a word processor types, and what was meant.
_PLAIN = dict(zip("“”‘’，＝【】［］＃\u3000\xa0", "\"\"'',=[][]#  ", strict=True))


def decode(data: bytes, path: Path, failure: type[PlugbayError]) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise failure(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8.") from None


def parse_toml(data: bytes, path: Path, failure: type[PlugbayError]) -> dict[str, Any]:
    text = decode(data, path, failure)
    if _ENDLESS_KEY.search(text):
        raise failure(f"{path}: a dotted key is nested too deeply. Flatten it.")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise failure(f"{path}: values are nested too deeply. Flatten them.") from None
    except ValueError as error:
        lines = text.split("\n")
        cause = str(error).replace("at end of document", f"at line {len(lines)}, column {len(lines[-1]) + 1}")
        if stray := _stray_character(lines, cause):
            plain = _PLAIN[stray]
            raise failure(
                f"{path}: {cause}. {stray!r} is not TOML's {plain!r}. Type the plain one."
            ) from None
        raise failure(
            f'{path}: {cause}. Correct the TOML there: each key appears once, text goes in straight "quotes",'
            " and text with backslashes in 'single quotes'."
        ) from None


def _stray_character(lines: list[str], cause: str) -> str | None:
    if place := re.search(r"at line (\d+), column (\d+)", cause):
        line, column = map(int, place.groups())
        if (character := lines[line - 1][column - 1 : column]) in _PLAIN:
            return character
    return None


def field_problems(error: ValidationError) -> str:
    """Each bad field with its cause, and without its value, which may be a secret."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'top level'}: {problem['msg'].removeprefix('Value error, ')}"
        for problem in error.errors()[:MAX_REPORTED]
    )


def suggest(word: str, known: Iterable[str], otherwise: str = "Remove it.") -> str:
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(word[:100].lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else otherwise
