"""Moving media between the base64 inside a message and the media store."""

import binascii

import anyio

from plugbay_host.chat.segments import BYTES, Segment, media_segments
from plugbay_host.store.media import Media

# binascii holds the GIL, so even in a thread one long call would stall the event loop.
# A multiple of 3 and 4: pieces of either form end on a whole base64 group.
_PIECE = 12 * 16 * 1024


class Attachments:
    def __init__(self, media: Media) -> None:
        self._media = media

    async def keep(self, segments: list[Segment], earlier: list[Segment] | None = None) -> None:
        """Store the bytes in `segments` and set their hashes. Bytes that do not decode are removed.

        What is unchanged from `earlier`, the segments before a hook's edit, is not decoded again.
        """
        if not (media := media_segments(segments)):
            return
        kept = {segment["hash"]: segment.get(BYTES) for segment in media_segments(earlier or [])}
        if new := [s for s in media if BYTES in s and s[BYTES] != kept.get(s["hash"])]:
            await anyio.to_thread.run_sync(self._keep, new)

    async def load(self, segments: list[Segment]) -> None:
        """Put the bytes back into the segments that have only a hash, where the store has them."""
        if missing := [s for s in media_segments(segments) if s["hash"] and BYTES not in s]:
            await anyio.to_thread.run_sync(self._load, missing)

    def _keep(self, segments: list[Segment]) -> None:
        for segment in segments:
            if content := from_base64(segment[BYTES]):
                segment["hash"] = self._media.put(content)
            else:
                del segment[BYTES]

    def _load(self, segments: list[Segment]) -> None:
        encoded = {
            digest: to_base64(self._media.get(digest) or b"") for digest in {s["hash"] for s in segments}
        }
        for segment in segments:
            if encoded[segment["hash"]]:
                segment[BYTES] = encoded[segment["hash"]]


def from_base64(encoded: str) -> bytes:
    """Empty if it is not base64."""
    if "\n" in encoded:
        encoded = "".join(encoded.split())
    try:
        return b"".join(
            binascii.a2b_base64(encoded[start : start + _PIECE], strict_mode=True)
            for start in range(0, len(encoded), _PIECE)
        )
    except ValueError:
        return b""


def to_base64(content: bytes) -> str:
    return "".join(
        binascii.b2a_base64(content[start : start + _PIECE], newline=False).decode()
        for start in range(0, len(content), _PIECE)
    )
