"""The text and images of one message, from every form in which plugins write them."""

import re
from typing import Any, Final

from plugbay_host.errors import PlugbayError

type Json = dict[str, Any]
type Part = dict[str, str]

IMAGE_FORMATS: Final = ("jpg", "jpeg", "png", "webp", "gif")
_DATA_URL: Final = re.compile(r"data:image/(\w+);base64,", re.IGNORECASE)


class BadItems(PlugbayError):
    """A prompt, a list of items or a tool call is malformed."""


def parts_of(content: Any) -> list[Part]:
    """Parts in item form, without empty text."""
    listed = content if isinstance(content, list | tuple) and not _is_pair(content) else [content]
    parts = (_part(each) for each in listed if each is not None)
    return [part for part in parts if part.get("text") != ""]


def content_of(parts: list[Part]) -> str | list[str | list[str]]:
    """The `content` of a message: text, or a list of texts and `[format, base64]` pairs."""
    if not any(part["type"] == "image" for part in parts):
        return "".join(map(_words, parts))
    return [
        [part["image_format"], part["image_base64"]] if part["type"] == "image" else _words(part)
        for part in parts
    ]


def _words(part: Part) -> str:
    return part[part["type"]]


def _is_pair(content: Any) -> bool:
    match content:
        case [str(image_format), str()]:
            return image_format.lower() in IMAGE_FORMATS
    return False


def _part(raw: Any) -> Part:
    match raw:
        case str(text) | {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "refusal", "refusal": str(refusal)} if refusal:
            return {"type": "refusal", "refusal": refusal}
        case [str(image_format), str(data)]:
            return _image(image_format, data)
        case {"type": "image" | "image_url" | "input_image"}:
            return _image(*_image_source(raw))
    raise BadItems('a part should be text, {"type": "text", "text": ...} or an image')


def _image_source(raw: Json) -> tuple[str, str]:
    match raw:
        case {"image_url": str(url) | {"url": str(url)}} if url:
            if header := _DATA_URL.match(url):
                return header[1], url[header.end() :]
            raise BadItems("an image URL should start with data:image/png;base64, or the like. Download it")
        case {"image_format": str(image_format), "image_base64": str(data)}:
            return image_format, data
    raise BadItems("an image needs `image_url`, or `image_format` and `image_base64`")


def _image(image_format: str, data: str) -> Part:
    if image_format.lower() not in IMAGE_FORMATS:
        raise BadItems(f"an image should be one of {', '.join(IMAGE_FORMATS)}, not {image_format[:20]!r}")
    if not data:
        raise BadItems("an image is empty")
    return {"type": "image", "image_format": image_format.lower(), "image_base64": data}
