"""A runner's end of a connection. It takes whatever the host sends, as fast as that comes."""

from plugbay_runner.wire.codec import (
    LARGE_BYTES,
    MAX_MESSAGE_BYTES,
    REQUEST,
    RESPONSE,
    Decoder,
    Encoder,
    ProtocolError,
)
from plugbay_runner.wire.cost import refuse_if_costly
from plugbay_runner.wire.peer import Peer, Service, from_wire


class TrustingPeer(Peer):
    def __init__(self, service: Service) -> None:
        super().__init__(service, Encoder(refuse_if_costly))
        self._decoder = Decoder()

    def data_received(self, data: bytes) -> None:
        self._take(data)
        if len(data) > LARGE_BYTES:
            self._keep_heap()
            if self._decoder.is_within_message and (more := self._read_ahead(MAX_MESSAGE_BYTES)):
                self._take(more)

    def _take(self, data: bytes) -> None:
        decoder = self._decoder
        try:
            for message in decoder.feed(data):
                if decoder.has_more:  # What a lone message causes has no others to wait for.
                    self._flush_due = True
                kind = message[0]
                if kind == RESPONSE:
                    error = message[2]
                    self._settle(message[1], None if error is None else from_wire(error), message[3])
                elif kind == REQUEST:
                    self._begin(message)
                else:
                    self._service.notified(message[1], message[2])
        except ProtocolError as error:
            self._abort(error)
        if self._flush_due:
            self._flush()
