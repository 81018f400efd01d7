"""Files, signals and Unix sockets: https://docs.kernel.org/userspace-api/landlock.html."""

import errno
import os
import stat
import struct
from functools import cache

from plugbay_runner.sandbox import linux
from plugbay_runner.sandbox.policy import Policy

# The versions of Landlock's ABI that brought each right.
MOVES, TRUNCATION, DEVICE_CONTROL, SCOPES, UNIX_PATHS = 2, 3, 5, 6, 9

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_BENEATH = 1
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = (1 << bit for bit in range(4))
_REMOVE_FILE, _MAKE_CHAR, _MAKE_REG, _MAKE_BLOCK = (1 << bit for bit in (5, 6, 8, 11))
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = (1 << bit for bit in range(13, 17))
_ADDED_IN = {MOVES: _REFER, TRUNCATION: _TRUNCATE, DEVICE_CONTROL: _IOCTL_DEV, UNIX_PATHS: _RESOLVE_UNIX}
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX

_READ = _EXECUTE | _READ_FILE | _READ_DIR
_WRITE = ~(_MAKE_CHAR | _MAKE_BLOCK)
_USE = _READ_FILE | _WRITE_FILE | _TRUNCATE


@cache
def version() -> int:
    """0 if there is no Landlock."""
    try:
        return linux.syscall(_CREATE_RULESET, None, 0, _ASK_VERSION) if linux.IS_LINUX else 0
    except OSError:
        return 0


def restrict(policy: Policy) -> None:
    """Binds this thread and all that it starts, so it must be the only one."""
    handled = _REFER - 1 + sum(right for since, right in _ADDED_IN.items() if version() >= since)
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if version() >= SCOPES else 0
    attributes = struct.pack("QQQ", handled, 0, scopes)
    ruleset = linux.syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    own_entry = f"/proc/{os.getpid()}"
    # Left open: /proc forgets an entry that is not in use, and the rule would go with it.
    os.open(own_entry, os.O_PATH)
    for paths, rights in (
        ((*policy.read, own_entry), _READ),
        (policy.write, _WRITE),
        (policy.browse, _READ_DIR),
        (policy.unlisted, _USE | _MAKE_REG | _REMOVE_FILE),
        (policy.devices, _USE),
    ):
        for path in paths:
            _allow(ruleset, path, rights & handled)
    linux.syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = linux.open_without_links(path)
    except OSError as error:
        if error.errno == errno.ENOSYS:  # With no rule at all, everything would be denied.
            raise OSError("openat2 is blocked. In a systemd unit, turn RestrictSUIDSGID off.") from None
        return
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _OF_FILES
    if rights:
        linux.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)
