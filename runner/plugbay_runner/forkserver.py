"""Forks runners from one warm process: `python -m plugbay_runner.forkserver CONTROL`.

It has no threads, no event loop, no secrets and no plugin code. A request is one byte on the control
socket with a runner's descriptors and a report pipe, which gets the pid and later the exit code.
"""

import contextlib
import gc
import os
import select
import signal
import socket
import struct
import sys

from plugbay_runner import process, system
from plugbay_runner.warmup import warm_up

REPORT = struct.Struct("i")


class ForkServer:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._reports: dict[int, int] = {}
        self._wakeup, self._wakeup_writer = os.pipe()

    def serve(self) -> None:
        """Return once the host is gone, leaving no runner behind."""
        os.set_blocking(self._wakeup_writer, False)
        signal.set_wakeup_fd(self._wakeup_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        poller.register(self._wakeup, select.POLLIN)
        while True:
            for ready, _ in poller.poll():
                if ready == self._wakeup:
                    os.read(self._wakeup, 4096)
                    self._reap()
                elif not self._fork():
                    for pid in self._reports:
                        system.kill_group(pid)
                    return

    def _fork(self) -> bool:
        request, descriptors, _, _ = socket.recv_fds(self._control, 1, len(process.Descriptors._fields) + 1)
        if not request:
            return False
        *inherited, report = descriptors
        pid = os.fork()
        if pid == 0:
            self._leave(report)
            process.run(process.Descriptors(*inherited))
        for descriptor in inherited:
            os.close(descriptor)
        self._reports[pid] = report
        _tell(report, pid)
        return True

    def _leave(self, report: int) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._control.close()
        for descriptor in (report, self._wakeup, self._wakeup_writer, *self._reports.values()):
            os.close(descriptor)

    def _reap(self) -> None:
        while self._reports:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            report = self._reports.pop(pid)
            _tell(report, os.waitstatus_to_exitcode(status))
            os.close(report)


def _tell(report: int, number: int) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(report, REPORT.pack(number))


if __name__ == "__main__":
    gc.disable()
    warm_up()
    # The collector would otherwise write to every shared page in every runner.
    gc.freeze()
    gc.enable()
    ForkServer(socket.socket(fileno=int(sys.argv[1]))).serve()
    os._exit(0)
