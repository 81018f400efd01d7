"""What joins the host to a process that it starts for a plugin."""

import os
import signal
import socket
from contextlib import ExitStack
from typing import Final

from plugbay_host.runtime.output import OutputPipe, Sink
from plugbay_runner.start import Descriptors

# So that a large message takes fewer turns. It is only a ceiling, and Linux lowers it to net.core.wmem_max.
_SEND_BUFFER_BYTES: Final = 1 << 20


def open_channels(
    ours: ExitStack, theirs: ExitStack, output: Sink
) -> tuple[socket.socket, list[OutputPipe], Descriptors]:
    """Close `theirs` once the process has started, and `ours` once it is gone. The socket is the caller's."""
    pipes = []
    for source, level in (("stdout", "info"), ("stderr", "warning")):
        pipes.append(pipe := OutputPipe(source, level, output))
        ours.callback(pipe.close)
        theirs.callback(os.close, pipe.writer)
    lifeline, our_lifeline = os.pipe()
    ours.callback(os.close, our_lifeline)
    theirs.callback(os.close, lifeline)
    wire, their_wire = socket.socketpair()
    theirs.enter_context(their_wire)
    for end in (wire, their_wire):
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    return wire, pipes, Descriptors(their_wire.fileno(), pipes[0].writer, pipes[1].writer, lifeline)


def describe_exit(code: int | None) -> str:
    if code is None:
        return "exited"
    if code >= 0:
        return f"exited with code {code}"
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return f"was killed by {name}"
