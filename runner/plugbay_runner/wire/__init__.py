"""MessagePack-RPC over a socket pair. Host and runner use the same codec and the same peer."""

import signal

from plugbay_runner.wire.codec import MAX_MESSAGE_BYTES, Decoder, Encoder, ProtocolError
from plugbay_runner.wire.guarded import GuardedPeer
from plugbay_runner.wire.peer import Peer, PendingCall, Service
from plugbay_runner.wire.trusting import TrustingPeer

PROTOCOL_VERSION = 1
# A line of standard error that starts with this byte holds a JSON log record.
LOG_RECORD_MARK = b"\x1e"
# Asks a runner to write its stack to standard error. A process that does not handle it ignores it.
STACK_SIGNAL = signal.SIGURG

__all__ = [
    "LOG_RECORD_MARK",
    "MAX_MESSAGE_BYTES",
    "PROTOCOL_VERSION",
    "STACK_SIGNAL",
    "Decoder",
    "Encoder",
    "GuardedPeer",
    "Peer",
    "PendingCall",
    "ProtocolError",
    "Service",
    "TrustingPeer",
]
