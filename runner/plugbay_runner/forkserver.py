"""Forks runners from one warm process: `python -m plugbay_runner.forkserver CONTROL`.

It has no threads, no event loop, no secrets and no plugin code. A request is one byte on the control
socket, with a runner's descriptors and the channel that `start` takes. The server never reads one: it
keeps a runner and its warden waiting for the next, so that no launch waits for a fork.
"""

import gc
import os
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from plugbay_runner.sandbox.confine import prepare
from plugbay_runner.sandbox.warden import fork_under_warden
from plugbay_runner.sharing import freeze
from plugbay_runner.start import Descriptors, start
from plugbay_runner.warmup import warm_up

# Seconds for which a new runner has the cores before the next is forked, unless that is asked for.
_HEAD_START = 0.05


def serve(control: socket.socket) -> None:
    """Return once the host is gone, or the waiting runner is. In that case the host starts another server."""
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
        select.select([control], [], [], _HEAD_START)


def _take_request(control: socket.socket, notice: int) -> NoReturn:
    try:
        warden = fork_under_warden()
        with control:
            descriptors = socket.recv_fds(control, 1, len(Descriptors._fields) + 1)[1]
        if descriptors:
            with suppress(BrokenPipeError):
                os.write(notice, b"\0")
            os.close(notice)
            start(warden, Descriptors(*descriptors[:-1]), descriptors[-1])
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
