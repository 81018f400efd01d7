"""A system-call filter for what Landlock leaves open: https://docs.kernel.org/userspace-api/seccomp_filter.html."""

import ctypes
import errno
import os
import socket
import struct
import sys
from collections.abc import Iterator
from functools import cache

from plugbay_runner.sandbox import linux

# Each call's number on x86_64 and on aarch64, which lacks the oldest.
_NUMBERS = {
    "seccomp": (317, 277),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "utimensat": (280, 88),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "setxattrat": (463, 463),
    "removexattrat": (466, 466),
    "file_setattr": (469, 469),
    "io_uring_setup": (425, 425),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semctl": (66, 191),
    "semtimedop": (220, 192),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "syslog": (103, 116),
    "prlimit64": (302, 261),
    "setpriority": (141, 140),
    "ioprio_set": (251, 30),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
}
# The column above, and the kernel's name for the calling convention.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_COLUMN, _ARCHITECTURE = _MACHINES.get(os.uname().machine, (0, 0))
NUMBERS = {name: number for name, row in _NUMBERS.items() if (number := row[_COLUMN]) is not None}

# The warden does these for the caller, if the file is the caller's to write.
BROKERED = ("chmod", "fchmod", "fchmodat", "fchmodat2", "utimensat")
_ANSWERS = {
    # Unpacking an archive as root sets owners, and must not fail for it.
    0: "chown fchown lchown fchownat",
    errno.EOPNOTSUPP: "setxattr lsetxattr fsetxattr setxattrat file_setattr "
    "removexattr lremovexattr fremovexattr removexattrat",
    # io_uring would get around this filter. The rest are shared by all of a user's processes.
    errno.ENOSYS: "io_uring_setup add_key request_key keyctl shmget shmat shmctl "
    "semget semop semctl semtimedop msgget msgsnd msgrcv msgctl mq_open mq_unlink",
    errno.EPERM: "utime utimes futimesat syslog ioprio_set",
}
# These could starve or kill another process. With so many leading zeros, they act on the caller.
_ONLY_ON_ITSELF = {"prlimit64": 1, "setpriority": 2} | {name: 1 for name in NUMBERS if "sched_" in name}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_X32 = 0x40000000
# The bits of a socket's type in which SOCK_STREAM and SOCK_SEQPACKET agree. Rust spawns with the second.
_CONNECTED_TYPE = 0b1011
_SET_FILTER, _HAS_ACTION = 1, 2
# Without the second, older kernels slow a filtered process down to guard it against itself.
_NEW_LISTENER, _SPEC_ALLOW = 8, 4

_Step = tuple[int, int, int, int]


@cache
def is_available() -> bool:
    if not (linux.IS_LINUX and _ARCHITECTURE and sys.maxsize > 2**32):
        return False
    try:
        return linux.syscall(NUMBERS["seccomp"], _HAS_ACTION, 0, struct.pack("I", _NOTIFY)) == 0
    except OSError:
        return False


def restrict(*, network: bool, unix_sockets: bool) -> int | None:
    """Returns the descriptor on which the brokered calls arrive."""
    try:
        return _install(program(network, unix_sockets, brokered=True), _NEW_LISTENER)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
    # A process has one listener at most, and some container managers have taken it.
    os.write(2, b"Not enforced in this container: changes to other files' modes and times.\n")
    _install(program(network, unix_sockets, brokered=False), 0)
    return None


@cache
def program(network: bool, unix_sockets: bool, *, brokered: bool) -> bytes:
    unknown = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    steps = [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 1, 0, _ARCHITECTURE), unknown]
    steps += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_AT_LEAST, 0, 1, _X32), unknown]
    for names, body in _rules(network, unix_sockets, brokered):
        numbers = [NUMBERS[name] for name in names if name in NUMBERS]
        for later, number in zip(reversed(range(len(numbers))), numbers, strict=True):
            steps.append((_IF_EQUAL, later, 0 if later else len(body), number))
        steps += body
    return b"".join(struct.pack("HBBI", *step) for step in (*steps, (_RETURN, 0, 0, _ALLOW)))


def _rules(network: bool, unix_sockets: bool, brokered: bool) -> Iterator[tuple[list[str], list[_Step]]]:
    if brokered:
        yield [*BROKERED], [(_RETURN, 0, 0, _NOTIFY)]
    for code, names in _ANSWERS.items():
        yield names.split(), [(_RETURN, 0, 0, _FAIL | code)]
    for name, zeros in _ONLY_ON_ITSELF.items():
        yield [name], _only_if(errno.EPERM, *((index, 0xFFFFFFFF, 0) for index in range(zeros)))
    if not network and unix_sockets:
        yield ["socket"], _only_if(errno.EACCES, (0, 0xFFFFFFFF, socket.AF_UNIX))
    elif not network:
        yield ["socket"], [(_RETURN, 0, 0, _FAIL | errno.EACCES)]
        # One of a pair of datagram sockets can still send to any address.
        yield ["socketpair"], _only_if(errno.EACCES, (1, _CONNECTED_TYPE, socket.SOCK_STREAM))


def _only_if(code: int, *conditions: tuple[int, int, int]) -> list[_Step]:
    """Each condition is an argument's index, a mask, and the value it must then have."""
    steps = []
    for index, mask, value in conditions:
        steps += [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * index), (_AND, 0, 0, mask), (_IF_EQUAL, 1, 0, value)]
        steps.append((_RETURN, 0, 0, _FAIL | code))
    return [*steps, (_RETURN, 0, 0, _ALLOW)]


def _install(code: bytes, flags: int) -> int:
    buffer = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    return linux.syscall(NUMBERS["seccomp"], _SET_FILTER, flags | _SPEC_ALLOW, header)
