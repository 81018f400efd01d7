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
_PLAIN = dict(zip("“”‘’，：＝【】［］｛｝＃\u3000\xa0", "\"\"'',:=[][]{}#  ", strict=True))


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
        place = re.search(r"at line (\d+), column (\d+)", cause)
        found = lines[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
        fix = stray_character(found, "TOML") or (
            'Correct the TOML there: each key appears once, text goes in straight "quotes", '
            "and text with backslashes in 'single quotes'."
        )
        raise failure(f"{path}: {cause}. {fix}") from None


def stray_character(rest: str, language: str) -> str | None:
    """The fix, if the text from a syntax error on starts with a look-alike of what was meant."""
    if (stray := rest[:1]) in _PLAIN:
        return f"{stray!r} is not {language}'s {_PLAIN[stray]!r}. Type the plain one."
    return None
