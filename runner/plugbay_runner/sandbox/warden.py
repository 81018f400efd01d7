"""The parent of a confined process. It stays outside the sandbox and runs no foreign code.

Orphans come to it, so no descendant gets away by `setsid` or a double fork. It ends them all when the
confined process exits, or when the host's end of the lifeline closes.
"""

import os
import select
import signal
import socket
import struct
import traceback
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from plugbay_runner import system
from plugbay_runner.sandbox import broker, linux
from plugbay_runner.sandbox.confine import confine
from plugbay_runner.sandbox.policy import Policy

REPORT = struct.Struct("i")
_CANNOT_CONFINE = 126
_PIECE = 4096


def fork_under_warden() -> socket.socket:
    """Returns only in the child, which gives the result to `enter_sandbox`. The caller becomes its warden."""
    if linux.IS_LINUX:
        linux.adopt_orphans()
    ours, theirs = socket.socketpair()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if child := os.fork():
        theirs.close()
        _ward(child, ours)
    ours.close()
    return theirs


def enter_sandbox(
    warden: socket.socket,
    policy: Policy,
    *,
    lifeline: int,
    output: tuple[int, int],
    keep: Collection[int] = (),
    report_to: Collection[int] = (),
) -> None:
    """Confine this process, with `output` as descriptors 1 and 2, and `keep` open.

    The warden reports its pid and, once all descendants are gone, its exit code, with which it then exits.
    """
    try:
        os.setsid()
        _meet(warden, [lifeline, *report_to])
        for target, source in enumerate(output, 1):
            os.dup2(source, target)
        _close_all_but({0, 1, 2, lifeline, warden.fileno(), *keep})
        system.die_with_host(lifeline)  # In case the warden is killed.
        with warden:
            listeners = [] if (listener := confine(policy)) is None else [listener]
            socket.send_fds(warden, [b"\0"], listeners)
            warden.sendall(os.fsencode("".join(f"{path}\0" for path in (*policy.write, *policy.unlisted))))
        for listener in listeners:
            os.close(listener)
    except BaseException as error:
        os.write(2, f"The sandbox could not be set up: {error}\n".encode(errors="replace"))
        os._exit(_CANNOT_CONFINE)


def _meet(warden: socket.socket, descriptors: list[int]) -> None:
    """Exit unless it has reported this process. Otherwise the host starts another, on the same wire."""
    with suppress(ConnectionError):
        socket.send_fds(warden, [b"\0"], descriptors)
        if warden.recv(1):
            return
    os._exit(_CANNOT_CONFINE)


def _ward(child: int, line: socket.socket) -> NoReturn:
    """All that comes on the `line` is sent before the child runs any foreign code."""
    code, report_to = 1, list[int]()
    try:
        _close_all_but({0, 1, 2, line.fileno()})
        if received := socket.recv_fds(line, 1, 2)[1]:
            lifeline, *report_to = received
            with suppress(PermissionError):  # It leads its process group already.
                os.setsid()  # So that it outlasts the fork server's group.
            _report(report_to, child)
            with suppress(ConnectionError):
                line.send(b"\0")
            listeners = socket.recv_fds(line, 1, 1)[1]
            with line:
                paths = b"".join(iter(lambda: line.recv(_PIECE), b""))
            writable = os.fsdecode(paths).split("\0")[:-1]
            code = _watch(child, lifeline, listeners, writable)
    except BaseException:
        traceback.print_exc()
    finally:
        system.kill_group(child)
        _end_descendants()
        _report(report_to, code)
        os._exit(code & 0xFF)


def _report(channels: list[int], number: int) -> None:
    for channel in channels:
        with suppress(OSError):
            os.write(channel, REPORT.pack(number))


def _close_all_but(kept: set[int]) -> None:
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - kept:  # noqa: PTH208
        with suppress(OSError):  # The listing's own is closed by now.
            os.close(descriptor)


def _watch(child: int, lifeline: int, listeners: list[int], writable: list[str]) -> int:
    exits, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # A service manager signals every process at once, and the host has plugins to unload first.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    poller = select.poll()
    for descriptor in (exits, lifeline, *listeners):
        poller.register(descriptor, select.POLLIN)
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return os.waitstatus_to_exitcode(status)
        for ready, events in poller.poll(0 if pid else None):
            if ready == lifeline:
                return -signal.SIGKILL
            if ready == exits:
                os.read(exits, 4096)
            elif events & select.POLLIN:
                broker.answer(ready, writable)
            else:
                poller.unregister(ready)


def _end_descendants() -> None:
    """Each child that dies leaves its own children to us."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for child in _children():
                    system.kill_group(child)
                    os.waitpid(child, 0)


def _children() -> Iterator[int]:
    for status in Path("/proc").glob("[0-9]*/"):
        with suppress(OSError, IndexError):
            if int((status / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(status.name)
