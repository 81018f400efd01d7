"""MessagePack-RPC over a socket pair. Host and runner use the same codec and the same peer."""

from plugbay_runner.wire.codec import MAX_MESSAGE_BYTES, Decoder, Encoder, ProtocolError
from plugbay_runner.wire.peer import Peer, PendingCall, Service

PROTOCOL_VERSION = 1
# A line of standard error that starts with this byte holds a JSON log record.
LOG_RECORD_MARK = b"\x1e"

__all__ = [
    "LOG_RECORD_MARK",
    "MAX_MESSAGE_BYTES",
    "PROTOCOL_VERSION",
    "Decoder",
    "Encoder",
    "Peer",
    "PendingCall",
    "ProtocolError",
    "Service",
]
