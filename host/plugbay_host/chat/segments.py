"""Segments, the parts of a message, brought from any accepted form into the one the host gives out."""

import re
from typing import Any

from plugbay_host.chat.fields import BadMessage, first_text, free_form, optional_text, required_dict, wrong

Segment = dict[str, Any]

BYTES = "binary_data_base64"
MEDIA = ("image", "emoji", "voice")
MAX_FORWARD_DEPTH = 16
MAX_SEGMENTS = 10_000

# For the segments that point at something: the key of the id, then the other keys.
_TARGET_KEYS = {
    "at": ("target_user_id", "target_user_nickname", "target_user_cardname"),
    "reply": (
        "target_message_id",
        "target_message_content",
        "target_message_sender_id",
        "target_message_sender_nickname",
        "target_message_sender_cardname",
    ),
}
_FILE_KEYS = {
    "name": ("name", "file", "file_name", "filename"),
    "size": ("size", "file_size"),
    "url": ("url", "file_url"),
    "file_id": ("file_id", "id"),
    "mime_type": ("mime_type", "mimeType"),
    "base64": ("base64",),
    "path": ("path", "file_path"),
}
_BASE64_PREFIX = re.compile(r"base64://|data:[\w/+.-]{0,100};base64,")
_BASE64_START = re.compile(r"[A-Za-z0-9+/]{48,256}")


def read_segments(value: object, field: str, depth: int = 0) -> list[Segment]:
    """Normalise a list of segments. Entries that are not dicts are skipped."""
    if not isinstance(value, list):
        raise wrong(field, "a list of segments", value)
    if len(value) > MAX_SEGMENTS:
        raise BadMessage(f"`{field}` has {len(value)} segments; the limit is {MAX_SEGMENTS}. Split it.")
    return [
        read_segment(entry, f"{field}[{index}]", depth)
        for index, entry in enumerate(value)
        if isinstance(entry, dict)
    ]


def read_segment(segment: Segment, field: str, depth: int = 0) -> Segment:
    kind, data = segment.get("type"), segment.get("data")
    match kind:
        case "text":
            return {"type": kind, "data": optional_text(data) or optional_text(segment.get("content")) or ""}
        case "image" | "emoji" | "voice":
            return _media(segment)
        case "at" | "reply":
            id_key, *other_keys = _TARGET_KEYS[kind]
            given = data if isinstance(data, dict) else {id_key: data}
            target = {key: optional_text(given.get(key)) for key in other_keys}
            return {"type": kind, "data": {id_key: optional_text(given.get(id_key)) or "", **target}}
        case "file":
            return _file(data if isinstance(data, dict) else {"name": data})
        case "forward" if nodes := _forward_nodes(data, f"{field}.data", depth + 1):
            return {"type": kind, "data": nodes}
        case "dict":
            data = required_dict(data, f"{field}.data")
            if data.get("type") == "file" and isinstance(data.get("data"), dict):
                return _file(data["data"])
            return {"type": kind, "data": free_form(data, f"{field}.data")}
    return {"type": "dict", "data": free_form(segment, field)}


def media_segments(segments: list[Segment]) -> list[Segment]:
    """The images, emojis and voice clips, forwarded ones included."""
    found = []
    for segment in segments:
        if segment["type"] in MEDIA:
            found.append(segment)
        elif segment["type"] == "forward":
            for node in segment["data"]:
                found += media_segments(node["content"])
    return found


def copy_without_bytes(segments: list[Segment]) -> list[Segment]:
    copies = [dict(segment) for segment in segments]
    for segment in copies:
        segment.pop(BYTES, None)
        if segment["type"] == "forward":
            segment["data"] = [
                {**node, "content": copy_without_bytes(node["content"])} for node in segment["data"]
            ]
    return copies


def _media(segment: Segment) -> Segment:
    description = optional_text(segment.get("data")) or ""
    digest = optional_text(segment.get("hash")) or ""
    encoded = optional_text(segment.get(BYTES))
    if not encoded and not digest:
        encoded = optional_text(segment.get("content"))
        # A common slip: the picture itself where its description belongs.
        if not encoded and (_BASE64_PREFIX.match(description) or _BASE64_START.match(description)):
            encoded, description = description, ""
    media = {"type": segment["type"], "data": description, "hash": digest}
    if encoded:
        prefix = _BASE64_PREFIX.match(encoded)
        media[BYTES] = encoded[prefix.end() :] if prefix else encoded
    return media


def _file(given: dict[str, Any]) -> Segment:
    data = {key: text for key, aliases in _FILE_KEYS.items() if (text := first_text(given, *aliases))}
    # Beside a name, `file` says where the file is.
    if (location := first_text(given, "file")) and location != data["name"]:
        data.setdefault("path", location)
    return {"type": "file", "data": data}


def _forward_nodes(value: object, field: str, depth: int) -> list[dict[str, Any]]:
    if depth > MAX_FORWARD_DEPTH:
        raise BadMessage(f"`{field}` nests forwards more than {MAX_FORWARD_DEPTH} deep. Flatten it.")
    return [
        {
            "user_id": optional_text(node.get("user_id")),
            "user_nickname": optional_text(node.get("user_nickname")) or "未知用户",
            "user_cardname": optional_text(node.get("user_cardname")),
            "message_id": optional_text(node.get("message_id")) or "",
            "content": read_segments(node.get("content") or [], f"{field}[{index}].content", depth)
            or [{"type": "text", "data": "[empty forward node]"}],
        }
        for index, node in enumerate(value if isinstance(value, list) else [])
        if isinstance(node, dict)
    ]
