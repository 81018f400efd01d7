"""Forks runners from one warm process: `python -m plugbay_runner.forkserver CONTROL`.

It has no threads, no event loop, no secrets and no plugin code. A request is one byte on the control
socket, with a runner's descriptors and the channel that `start` takes. The server never reads that.
"""

import gc
import os
import signal
import socket
import sys
import traceback

from plugbay_runner.sandbox.confine import prepare
from plugbay_runner.sharing import freeze
from plugbay_runner.start import Descriptors, start
from plugbay_runner.warmup import warm_up


def serve(control: socket.socket) -> None:
    """Return once the host is gone."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Each warden reports for itself.
    while descriptors := socket.recv_fds(control, 1, len(Descriptors._fields) + 1)[1]:
        if os.fork() == 0:
            try:
                control.close()
                os.setsid()  # So that it outlasts the server's process group.
                start(Descriptors(*descriptors[:-1]), descriptors[-1])
            except BaseException:
                traceback.print_exc()
            os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    gc.disable()
    import plugbay_runner.process  # noqa: F401

    warm_up()
    prepare()
    freeze()
    gc.enable()
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
