"""Parsing the files that people edit by hand, with errors that say where and what to do."""

import re
import tomllib
from pathlib import Path
from typing import Any

from plugbay_host.errors import PlugbayError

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
