"""Forks runners from one warm process: `python -m plugbay_runner.forkserver CONTROL`.

It has no threads, no event loop, no secrets and no plugin code. A request is one byte on the control
socket, with a runner's descriptors and the channel that `start` takes. The server never reads one: it
keeps a child waiting for the next, so that no launch waits for that fork.
"""

import gc
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from plugbay_runner.sandbox.confine import prepare
from plugbay_runner.sharing import freeze
from plugbay_runner.start import Descriptors, start
from plugbay_runner.warmup import warm_up


def serve(control: socket.socket) -> None:
    """Return once the host is gone, or the waiting child is. In that case the host starts another server."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Each warden reports for itself.
    while True:
        taken, notice = os.pipe()
        if os.fork() == 0:
            os.close(taken)
            _take_request(control, notice)
        os.close(notice)
        if not os.read(taken, 1):
            return
        os.close(taken)


def _take_request(control: socket.socket, notice: int) -> NoReturn:
    try:
        with control:
            descriptors = socket.recv_fds(control, 1, len(Descriptors._fields) + 1)[1]
        if descriptors:
            os.setsid()  # So that it outlasts the server's process group.
            with suppress(BrokenPipeError):
                os.write(notice, b"\0")
            os.close(notice)
            start(Descriptors(*descriptors[:-1]), descriptors[-1])
    except BaseException:
        traceback.print_exc()
    os._exit(1)


if __name__ == "__main__":
    gc.disable()
    import plugbay_runner.process  # noqa: F401

    for _ in range(2):  # Python rewrites code on its second run, which would copy those pages.
        warm_up()
    prepare()
    freeze()
    gc.enable()
    serve(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
