"""A text file as passages short enough to put in a prompt."""

import re
from collections.abc import Iterator
from pathlib import Path

from plugbay_host.documents import decode
from plugbay_host.errors import PlugbayError
from plugbay_host.files import read_file

MAX_FILE_BYTES = 32 << 20
PASSAGE_CHARACTERS = 600

_HEADING = re.compile(r"#{1,6} [^\n]{1,200}(?=\n|$)")
_LEAST = PASSAGE_CHARACTERS // 3
# As much as fits, up to the end of a line, else of a sentence, else of a word.
_PIECE = re.compile(
    rf".{{1,{PASSAGE_CHARACTERS}}}\Z"
    + "".join(
        rf"|.{{{_LEAST},{PASSAGE_CHARACTERS}}}(?:{end})" for end in (r"\n", r"[。！？；]|[.!?]\s", r"\s", "")
    ),
    re.DOTALL,
)


def read_passages(path: Path) -> list[str]:
    try:
        data = read_file(path.resolve(), MAX_FILE_BYTES)
    except FileNotFoundError:
        raise PlugbayError(f"{path}: there is no such file. Check the path.") from None
    if b"\0" in data or data.startswith(b"%PDF-"):
        raise PlugbayError(f"{path}: is not UTF-8 text. Save or export it as plain text in UTF-8.")
    if found := list(passages(decode(data, path, PlugbayError))):
        return found
    raise PlugbayError(f"{path}: has no text. Leave it out.")


def passages(text: str) -> Iterator[str]:
    """One for each paragraph, under its Markdown heading. Long paragraphs are cut."""
    heading, used = "", True
    for block in re.split(r"\n{2,}", "\n".join(line.rstrip() for line in text.splitlines())):
        paragraph = block.strip()
        if found := _HEADING.match(paragraph):
            if not used:
                yield heading
            heading, used, paragraph = found[0].lstrip("# "), False, paragraph[found.end() :].strip()
        for piece in filter(None, map(str.strip, _PIECE.findall(paragraph))):
            used = True
            yield f"{heading}: {piece}" if heading else piece
    if not used:
        yield heading
