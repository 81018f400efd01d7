"""Decodes the bytes of an end that is not trusted.

Only a modest message that arrives whole is decoded at once. Any other is built a step at a time.
"""

from collections.abc import Iterator
from typing import Final

import msgpack

from plugbay_runner.wire.codec import DECODING_ERRORS, REQUEST, Message, not_messagepack, well_formed
from plugbay_runner.wire.cost import Measure, weight_of
from plugbay_runner.wire.stepwise import OPTIONS, QUICK_MAP, Incoming

# The size from which a request is worth weighing.
_LIGHT_BYTES: Final = 4096
_QUICK_ARRAY: Final = 1024


class WaryDecoder:
    def __init__(self) -> None:
        # Roughly the memory of the request last yielded, unless that is small. Its reader resets it.
        self.weight = 0
        # Whether any bytes follow the message last yielded.
        self.has_more = False
        self._partial: Incoming | None = None
        self._reset()

    @property
    def missing(self) -> int:
        """The bytes that the unfinished message is known to lack."""
        return self._partial.missing if self._partial else 0

    def feed(self, data: bytes | memoryview) -> Iterator[Message | None]:
        """Yield the messages that `data` completes, and None wherever others should get a turn.

        Exhaust it before feeding more. After a ProtocolError the decoder is spent.
        """
        try:
            while data:
                if partial := self._partial:
                    partial.data += data
                else:
                    quick, base, start = self._quick, self._fed, 0
                    self._fed += len(data)
                    quick.feed(data)
                    try:
                        for message in quick:
                            end = quick.tell() - base
                            well_formed(message)
                            if end - start > _LIGHT_BYTES and message[0] == REQUEST:
                                yield from (measure := Measure()).advance(memoryview(data)[start:end])
                                self.weight = weight_of(measure.end, measure.cost)
                            self.has_more = end < len(data)
                            yield message
                            if not self.has_more:
                                return
                            start = end
                    except ValueError as error:
                        # A container that is only too long for this path raises a plain ValueError.
                        if type(error) is not ValueError:
                            raise
                    self._reset()
                    partial = self._partial = Incoming(memoryview(data)[start:])
                if not (yield from partial.read()):
                    return
                message = well_formed(partial.message)
                self.weight = weight_of(partial.end, partial.cost) if message[0] == REQUEST else 0
                self._partial, data = None, bytes(partial.data[partial.end :])
                self.has_more = bool(data)
                yield message
                if data:
                    yield None
        except DECODING_ERRORS as error:
            raise not_messagepack(error) from None

    def _reset(self) -> None:
        self._quick = msgpack.Unpacker(
            read_size=_LIGHT_BYTES, max_array_len=_QUICK_ARRAY, max_map_len=QUICK_MAP, **OPTIONS
        )
        self._fed = 0
