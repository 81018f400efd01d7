"""The system calls that Python has no function for."""

import ctypes
import os
import struct
import sys

IS_LINUX = sys.platform == "linux"
DAC_OVERRIDE = 1 << 1

_SET_CHILD_SUBREAPER = 36
_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_OPENAT2 = 437
_RESOLVE_NO_SYMLINKS = 4
AT_FDCWD = -100

if IS_LINUX:
    _libc = ctypes.CDLL(None, use_errno=True)
    _syscall, _prctl, _capset = _libc.syscall, _libc.prctl, _libc.capset
    _WITHOUT_LINKS = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)


def syscall(number: int, *arguments: int | bytes | None) -> int:
    return _checked(_syscall(number, *[ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]))


def open_without_links(path: str) -> int:
    return syscall(_OPENAT2, AT_FDCWD, os.fsencode(path), _WITHOUT_LINKS, len(_WITHOUT_LINKS))


def adopt_orphans() -> None:
    _switch_on(_SET_CHILD_SUBREAPER)


def drop_privileges(keep: int) -> None:
    """Give up all capabilities but `keep`. No program that is run later, even as root, brings one back."""
    _switch_on(_SET_NO_NEW_PRIVS)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0))
    if _capset(header, struct.pack("6I", keep, keep, 0, 0, 0, 0)):  # We may not have `keep` ourselves.
        _checked(_capset(header, bytes(24)))


def _switch_on(option: int) -> None:
    _checked(_prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0))))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
