"""IRC lines (RFC 2812), with no I/O."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MAX_LINE_BYTES = 512
# The server puts ":nick!user@host " before each line it relays, inside the same 512 bytes.
RELAY_PREFIX_BYTES = 112

_COLOURS_AND_CONTROLS = re.compile(r"\x03(?:\d{1,2}(?:,\d{1,2})?)?|[\x00-\x08\x0a-\x1f]")


@dataclass(frozen=True)
class Line:
    sender: str
    command: str
    params: list[str]


def parse(raw: bytes) -> Line:
    text = raw.decode(errors="replace").rstrip("\r\n")
    prefix = ""
    if text.startswith(":"):
        prefix, _, text = text[1:].partition(" ")
    head, has_trailing, trailing = text.partition(" :")
    command, *params = [word for word in head.split(" ") if word] or [""]
    return Line(prefix.partition("!")[0], command.upper(), [*params, trailing] if has_trailing else params)


def encode(*words: str) -> bytes:
    """One line. Every byte we send passes here, so no text can add a command or a parameter."""
    *leading, last = words
    if not all(re.fullmatch(r"[^\0\r\n :][^\0\r\n ]*", word) for word in leading):
        raise ValueError(f"An IRC parameter is one word, unlike one of {leading}.")
    if re.search(r"[\0\r\n]", last):
        raise ValueError("An IRC line cannot hold a line break or NUL.")
    return f"{' '.join(leading)} :{last}\r\n".encode()


def plain(text: str) -> str:
    """Drop colours and control characters, including the one that starts a client-to-client request."""
    return _COLOURS_AND_CONTROLS.sub("", text)


def split_message(target: str, text: str) -> Iterator[str]:
    """Pieces that each reach `target` whole: cut at line breaks, then at spaces, never inside a character."""
    room = MAX_LINE_BYTES - RELAY_PREFIX_BYTES - len(encode("PRIVMSG", target, ""))
    if room < 100:
        raise ValueError("That name is too long for an IRC nick or channel.")
    for line in text.splitlines():
        rest = plain(line).rstrip()
        while rest:
            piece = rest[:room].encode()[:room].decode(errors="ignore")
            if piece != rest:
                piece = piece.rpartition(" ")[0] or piece
            yield piece
            rest = rest[len(piece) :].removeprefix(" ")
