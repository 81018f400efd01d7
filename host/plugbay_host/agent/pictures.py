"""A context holds only the hashes of pictures. Their bytes are in the media store."""

import base64
from contextlib import suppress
from typing import Any, Final

from plugbay_host.chat.attachments import Attachments
from plugbay_host.chat.segments import BYTES, Segment, media_segments, read_segment
from plugbay_host.errors import PlugbayError
from plugbay_host.models.parts import Part
from plugbay_host.services.pictures import picture_format

MAX_SHOWN: Final = 4


def picture_hashes(segments: list[Segment]) -> list[str]:
    return [each["hash"] for each in media_segments(segments) if each["type"] != "voice" and each["hash"]]


async def keep_pictures(attachments: Attachments, content_items: list[dict[str, Any]]) -> list[str]:
    """Store those in a tool's result, and give their hashes."""
    segments = [
        read_segment({"type": "image", BYTES: item.get("data") or item.get("base64")}, "content_items")
        for item in content_items
        if item.get("content_type", item.get("type")) == "image"
    ]
    await attachments.keep(segments)
    return picture_hashes(segments)


async def picture_parts(attachments: Attachments, hashes: list[str]) -> list[Part]:
    """For a prompt, without those that are gone or are of a format that models do not take."""
    segments: list[Segment] = [{"type": "image", "hash": digest} for digest in hashes[:MAX_SHOWN]]
    await attachments.load(segments)
    parts = []
    for encoded in (segment.get(BYTES, "") for segment in segments):
        with suppress(PlugbayError):
            kind = picture_format(base64.b64decode(encoded[:32]))
            parts.append({"type": "image", "image_format": kind, "image_base64": encoded})
    return parts
