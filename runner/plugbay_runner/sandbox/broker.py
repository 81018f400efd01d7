"""Changes a file's mode or times for a confined process, if the file is in a place that it may write.

Landlock does not cover these calls, and a filter cannot see paths. The call is never let through: the
broker opens the file, judges what it has opened, and changes that, so swapping a link gains nothing.
"""

import ctypes
import errno
import fcntl
import os
import stat
import struct
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from plugbay_runner.sandbox import linux, seccomp
from plugbay_runner.sandbox.policy import is_within

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_REQUEST = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_NAMES = {number: name for name, number in seccomp.NUMBERS.items()}
_SYMLINK_NOFOLLOW = 0x100
_PATH_MAX = 4096
_TWO_TIMES = 32


def answer(listener: int, writable: Sequence[str]) -> None:
    request = bytearray(_REQUEST.size)
    with suppress(FileNotFoundError, InterruptedError):  # The caller was interrupted or has died.
        fcntl.ioctl(listener, _RECEIVE, request)
        ticket, caller, _, number, _, _, *arguments = _REQUEST.unpack(request)
        code = 0
        try:
            _perform(caller, _NAMES[number], arguments, writable)
        except OSError as error:
            code = error.errno or errno.EPERM
        except OverflowError:
            code = errno.EFAULT
        fcntl.ioctl(listener, _SEND, _RESPONSE.pack(ticket, 0, -code, 0))


def _perform(caller: int, name: str, arguments: list[int], writable: Sequence[str]) -> None:
    match name, arguments:
        case "chmod", [address, value, *_]:
            folder, flags = linux.AT_FDCWD, 0
        case "fchmod", [folder, value, *_]:
            address = flags = 0
        case "fchmodat", [folder, address, value, *_]:
            flags = 0
        case _:
            folder, address, value, flags = arguments[:4]
    with ExitStack() as opened:
        opened.callback(os.close, memory := os.open(f"/proc/{caller}/mem", os.O_RDONLY))
        given = os.pread(memory, _PATH_MAX, address).partition(b"\0")[0] if address else b""
        path = _as_seen_by(caller, ctypes.c_int(folder).value, os.fsdecode(given))
        how = os.O_PATH | (os.O_NOFOLLOW if given and flags & _SYMLINK_NOFOLLOW else 0)
        opened.callback(os.close, file := os.open(path, how))
        handle = f"/proc/self/fd/{file}"
        if not is_within(os.readlink(handle), writable):  # noqa: PTH115
            raise OSError(errno.EACCES, path)
        if name == "utimensat":
            times = os.pread(memory, _TWO_TIMES, value).ljust(_TWO_TIMES, b"\0") if value else None
            linux.syscall(seccomp.NUMBERS[name], linux.AT_FDCWD, handle.encode(), times, 0)
        else:
            # No set-id programs, and no folder that the host cannot clear out.
            kept = stat.S_IRWXU if stat.S_ISDIR(os.fstat(file).st_mode) else 0
            os.chmod(handle, value & 0o1777 | kept)  # noqa: PTH101


def _as_seen_by(caller: int, folder: int, path: str) -> str:
    if path.startswith("/proc/self/"):
        return path.replace("self", str(caller), 1)
    if path.startswith("/"):
        return path
    start = f"/proc/{caller}/cwd" if folder == linux.AT_FDCWD else f"/proc/{caller}/fd/{folder}"
    return f"{start}/{path}" if path else start
