"""Messages to bytes and back. No I/O happens here."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from enum import Enum
from itertools import chain, groupby
from typing import Any, Final

import msgpack
import ormsgpack
from pydantic import BaseModel

from plugbay_sdk.errors import CallFailed, ErrorCode

REQUEST: Final = 0  # [0, id, method, params]
RESPONSE: Final = 1  # [1, id, error, result]
NOTIFICATION: Final = 2  # [2, method, params]

MAX_MESSAGE_BYTES: Final = 64 << 20
# The decoder allocates a container from its header, before any item has arrived.
MAX_CONTAINER_ITEMS: Final = 1 << 22

_DATETIME: Final = 1
_DATE: Final = 2
# msgpack's buffers never shrink, so one that has held more than this is replaced.
LARGE_BYTES: Final = 128 << 10
_ROOM: Final = 16 << 10
# Large bytes are looked for this deep, in containers this short: where arguments and results lie.
_APART_DEPTH: Final = 4
_APART_ITEMS: Final = 8
_FIXMAP: Final = 0x80
_FIXARRAY: Final = 0x90
_BIN_32: Final = b"\xc6"
# ormsgpack has forms of its own for these, and must refuse them instead.
_PLAIN_ONLY: Final = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)

Message = list[Any]
Parts = list[bytes]
DECODING_ERRORS: Final = (ValueError, TypeError, OverflowError, msgpack.UnpackException)


class ProtocolError(Exception):
    """The stream is not MessagePack-RPC, and nothing after this point can be trusted."""


class Encoder:
    """Refuses, with a typed error, what has no wire form or is too large. So may `check_large`."""

    def __init__(self, check_large: Callable[[Parts], None] | None = None) -> None:
        self._check_large = check_large
        self._last_was_large = False

    def encode(self, message: Message) -> bytes:
        packed = self.encode_without_copy(message)
        return packed if isinstance(packed, bytes) else b"".join(packed)

    def encode_without_copy(self, message: Message) -> bytes | Parts:
        """A large message comes in parts, of which the large ones stay where they are."""
        # Looking for large bytes would slow every small message, so only one after a large one pays.
        if self._last_was_large:
            parts = _joined_where_small(_pack_apart(message, _APART_DEPTH))
        elif len(packed := _pack(message)) <= LARGE_BYTES:
            return packed
        else:
            parts = [packed]
        size = sum(map(len, parts))
        self._last_was_large = size > LARGE_BYTES
        if size > MAX_MESSAGE_BYTES:
            raise CallFailed(
                ErrorCode.E_TOO_LARGE,
                f"The message is {size:,} bytes and the limit is {MAX_MESSAGE_BYTES:,}. "
                "Send less at once, or send a path or a link to the data.",
                {"size": size, "limit": MAX_MESSAGE_BYTES},
            )
        if not self._last_was_large:
            return b"".join(parts)
        if self._check_large:
            self._check_large(parts)
        return parts


def _pack(value: Any) -> bytes:
    """ormsgpack is several times quicker, for plain values with keys that are strings.

    It gets no `default`: while Python code ran, another thread could free what it is reading.
    """
    try:
        return ormsgpack.packb(value, None, _PLAIN_ONLY)
    except ormsgpack.MsgpackEncodeError:
        return _pack_converting(value)


def _pack_converting(value: Any) -> bytes:
    converted = False

    def convert(item: object) -> object:
        nonlocal converted
        converted = True
        return _plain(item)

    try:
        try:
            packed = msgpack.packb(value, default=convert, strict_types=True)
        except UnicodeEncodeError:  # Always allowing for lone surrogates would take 70% longer.
            packed = msgpack.packb(value, default=convert, strict_types=True, unicode_errors="replace")
        if converted:
            # A key may have become an array, which no dict can hold, or a thread may have resized a list.
            msgpack.unpackb(packed, strict_map_key=False)
    except Exception as error:
        raise CallFailed(
            ErrorCode.E_UNKNOWN,
            f"The value cannot be sent: {error}. Use None, bool, 64-bit int, float, str, bytes, "
            "date, datetime, and lists and string-keyed dicts of them.",
        ) from None
    return packed


def _pack_apart(value: Any, depth: int) -> Iterator[bytes]:
    opens = depth and type(value) in (list, dict) and len(value) <= _APART_ITEMS
    if type(value) is bytes and LARGE_BYTES < len(value) <= MAX_MESSAGE_BYTES:
        yield from (_BIN_32 + len(value).to_bytes(4), value)
    elif opens and type(value) is list:
        yield bytes([_FIXARRAY + len(value)])
        for item in value:
            yield from _pack_apart(item, depth - 1)
    elif opens and all(type(key) is str for key in value):
        yield bytes([_FIXMAP + len(value)])
        for item in chain(*value.items()):
            yield from _pack_apart(item, depth - 1)
    else:
        yield _pack(value)


def _joined_where_small(parts: Iterator[bytes]) -> Parts:
    joined: Parts = []
    for large, run in groupby(parts, lambda part: len(part) > LARGE_BYTES):
        if large:
            joined += run
        else:
            joined.append(b"".join(run))
    return joined


def _plain(value: object) -> object:
    match value:
        case tuple() | list():
            return list(value)
        case Enum():
            return value.value
        case datetime():
            return msgpack.ExtType(_DATETIME, value.isoformat().encode())
        case date():
            return msgpack.ExtType(_DATE, value.isoformat().encode())
        case BaseModel():
            return value.model_dump()
        case Mapping():
            return dict(value)
        case str():
            return "".join(value)  # str() would call a subclass's own __str__
        case int() if -(1 << 63) <= value < 1 << 64:
            return int(value)
        case float():
            return float(value)
        case bytes():
            return bytes(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"this {type(value).__name__} has no wire form")


class Decoder:
    """Turns a byte stream, cut anywhere, into well-formed messages. It trusts the sender."""

    _fed: int
    _decoded: int

    def __init__(self) -> None:
        # Whether any bytes follow the message last yielded.
        self.has_more = False
        self._reset()

    @property
    def is_within_message(self) -> bool:
        return self._fed > self._decoded

    def feed(self, data: bytes) -> Iterator[Message]:
        """Yield the messages that `data` completes. After a ProtocolError the decoder is spent."""
        unpacker = self._unpacker
        self._fed += len(data)
        try:
            unpacker.feed(data)
            for message in unpacker:
                end = unpacker.tell()
                if end - self._decoded > LARGE_BYTES:
                    check_size(end - self._decoded)
                    self._bloated = True
                self._decoded, self.has_more = end, end < self._fed
                yield well_formed(message)
                if not self.has_more:  # Asking for another takes half as long as decoding one.
                    break
        except DECODING_ERRORS as error:
            raise not_messagepack(error) from None
        if self.is_within_message:
            check_size(self._fed - self._decoded)
        elif self._bloated:
            self._reset()

    def _reset(self) -> None:
        self._unpacker = msgpack.Unpacker(
            read_size=_ROOM,
            strict_map_key=False,
            ext_hook=extension,
            max_buffer_size=2 * MAX_MESSAGE_BYTES,
            max_array_len=MAX_CONTAINER_ITEMS,
            max_map_len=MAX_CONTAINER_ITEMS,
        )
        self._fed = self._decoded = 0
        self._bloated = False


def decode(packed: bytes) -> Any:
    """What an Encoder of this program made."""
    return msgpack.unpackb(packed, strict_map_key=False, ext_hook=extension)


def not_messagepack(error: Exception) -> ProtocolError:
    return ProtocolError(f"bytes that are not valid MessagePack ({type(error).__name__}: {error!s:.200})")


def check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise ProtocolError(f"a message over the limit of {MAX_MESSAGE_BYTES:,} bytes")


def well_formed(message: Any) -> Message:
    if type(message) is list:
        if len(message) == 4 and type(message[1]) is int:
            kind, _, third, fourth = message
            if kind == RESPONSE or (kind == REQUEST and type(third) is str and type(fourth) is list):
                return message
        elif len(message) == 3:
            kind, method, params = message
            if kind == NOTIFICATION and type(method) is str and type(params) is list:
                return message
    raise ProtocolError("a value that is not a request, a response or a notification")


def extension(code: int, data: bytes) -> date:
    if code not in (_DATETIME, _DATE):
        raise ValueError(f"unknown extension type {code}")
    return (datetime if code == _DATETIME else date).fromisoformat(data.decode())
