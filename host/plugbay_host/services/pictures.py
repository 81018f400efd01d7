"""Telling a picture by its first bytes."""

import re

from plugbay_host.errors import PlugbayError

_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.DOTALL
)


def picture_format(content: bytes) -> str:
    match = _SIGNATURES.match(content)
    if not (match and match.lastgroup):
        raise PlugbayError("That is not a picture. Send the bytes of a PNG, JPEG, GIF or WebP file.")
    return match.lastgroup
