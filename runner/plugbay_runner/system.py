"""Everything in the runner that depends on the operating system."""

import contextlib
import fcntl
import os
import resource
import signal
import socket
import stat
import sys
import threading

# macOS's system libraries start threads that do not survive a fork.
CAN_FORK = sys.platform != "darwin"


def die_with_host(lifeline: int) -> None:
    """Have this process group killed when the host's end of the `lifeline` pipe closes."""
    if sys.platform == "linux":
        # The kernel sends the signal, so this works while the plugin spins or holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    else:

        def watch() -> None:
            os.read(lifeline, 1)
            os.killpg(0, signal.SIGKILL)

        threading.Thread(target=watch, daemon=True).start()


def kill_group(leader: int) -> None:
    for kill in (os.killpg, os.kill):  # A new runner may not lead its group yet.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(leader, signal.SIGKILL)
            return


def sockets_and_written_files() -> set[int]:
    """The descriptors through which this process could get in the way of a successor."""
    held = set()
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with contextlib.suppress(OSError):  # The listing's own descriptor is closed by now.
            mode = os.fstat(descriptor).st_mode
            writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
            if stat.S_ISSOCK(mode) or (stat.S_ISREG(mode) and writable):
                held.add(descriptor)
    return held


def stop_listening(descriptor: int) -> None:
    """Free a listening socket's port. The descriptor stays valid for the object that owns it."""
    with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as found:
        if found.type == socket.SOCK_DGRAM or found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            with socket.socket(socket.AF_UNIX) as idle:
                os.dup2(idle.fileno(), descriptor, inheritable=False)


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def had_children() -> bool:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0
