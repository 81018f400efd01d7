"""Puts a policy in force on this process, as far as the system can."""

import os
from contextlib import suppress

from plugbay_runner.sandbox import landlock, linux, seccomp
from plugbay_runner.sandbox.policy import Policy


def confine(policy: Policy) -> int | None:
    """Call it while there is one thread. Returns the descriptor that the broker must serve."""
    os.environ.update(policy.variables)
    os.chdir(policy.directory)
    if not linux.IS_LINUX:
        return None
    if landlock.version():
        linux.drop_privileges(keep=linux.DAC_OVERRIDE if _is_root_among_others_files(policy) else 0)
        landlock.restrict(policy)
    else:
        linux.drop_privileges(keep=0)
    if not seccomp.is_available():
        return None
    return seccomp.restrict(network=policy.network, unix_sockets=_unix_sockets_are_safe(policy))


def prepare() -> None:
    """Work out, once for all forks, what does not depend on the policy."""
    if seccomp.is_available():
        seccomp.program(True, _unix_sockets_are_safe(Policy()), brokered=True)
    landlock.version()


def unenforced(policy: Policy) -> list[str]:
    """The rules that this system cannot hold a process to."""
    version, filters = landlock.version(), seccomp.is_available()
    unix_is_open = policy.network or not filters
    gaps = {
        "reading and writing files, the host's token included (needs Landlock, Linux 5.13)": not version,
        "emptying other files (needs Linux 6.2)": 0 < version < landlock.TRUNCATION,
        "signals to other processes (needs Landlock of Linux 6.12)": version < landlock.SCOPES,
        "Unix sockets of other programs (needs Landlock of Linux 7.1)": (
            version < landlock.UNIX_PATHS and unix_is_open
        ),
        "other files' modes and times (needs seccomp on x86_64 or aarch64)": not filters,
        "network off (needs seccomp on x86_64 or aarch64)": not (filters or policy.network),
        "ending programs that leave the plugin's process group (needs Linux)": not linux.IS_LINUX,
    }
    return [gap for gap, is_open in gaps.items() if is_open]


def _unix_sockets_are_safe(policy: Policy) -> bool:
    return policy.network or landlock.version() >= landlock.UNIX_PATHS


def _is_root_among_others_files(policy: Policy) -> bool:
    """As in a container over a user's folder. Landlock still bounds where that capability counts."""
    if os.geteuid() == 0:
        for path in policy.write:
            with suppress(OSError):
                if os.lstat(path).st_uid != 0:
                    return True
    return False
