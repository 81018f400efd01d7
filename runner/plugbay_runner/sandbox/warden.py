"""The parent of a confined process. It stays outside the sandbox and runs no foreign code.

Orphans come to it, so no descendant gets away by `setsid` or a double fork. It ends them all when the
confined process exits, or when the host's end of the lifeline closes.
"""

import os
import select
import signal
import socket
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from plugbay_runner import system
from plugbay_runner.sandbox import broker, linux
from plugbay_runner.sandbox.confine import confine
from plugbay_runner.sandbox.policy import Policy

_CANNOT_CONFINE = 126


def fork_confined(
    policy: Policy,
    *,
    lifeline: int,
    output: tuple[int, int],
    keep: Collection[int] = (),
    report: Callable[[int], object] = lambda _: None,
) -> None:
    """Returns only in the confined child, with `output` as descriptors 1 and 2, and `keep` open.

    The caller becomes the warden. It reports the child's pid and, once all descendants are gone, its
    exit code, with which it then exits.
    """
    if linux.IS_LINUX:
        linux.adopt_orphans()
    ours, theirs = socket.socketpair()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (child := os.fork()) == 0:
        ours.close()
        return _enter(policy, lifeline, output, keep, theirs)
    code = 1
    try:
        report(child)
        theirs.close()
        for descriptor in {*output, *keep} - {1, 2}:
            os.close(descriptor)
        with ours:
            listeners = socket.recv_fds(ours, 1, 1)[1]
        code = _watch(child, lifeline, listeners, policy)
    except BaseException:
        traceback.print_exc()
    finally:
        system.kill_group(child)
        _end_descendants()
        report(code)
        os._exit(code & 0xFF)


def _enter(
    policy: Policy, lifeline: int, output: tuple[int, int], keep: Collection[int], warden: socket.socket
) -> None:
    try:
        os.setsid()
        for target, source in enumerate(output, 1):
            os.dup2(source, target)
        _close_all_but({0, 1, 2, lifeline, warden.fileno(), *keep})
        system.die_with_host(lifeline)  # In case the warden is killed.
        with warden:
            if (listener := confine(policy)) is not None:
                socket.send_fds(warden, [b"\0"], [listener])
                os.close(listener)
    except BaseException as error:
        os.write(2, f"The sandbox could not be set up: {error}\n".encode(errors="replace"))
        os._exit(_CANNOT_CONFINE)


def _close_all_but(kept: set[int]) -> None:
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - kept:  # noqa: PTH208
        with suppress(OSError):  # The listing's own is closed by now.
            os.close(descriptor)


def _watch(child: int, lifeline: int, listeners: list[int], policy: Policy) -> int:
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
                broker.answer(ready, (*policy.write, *policy.unlisted))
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
