"""Rights that reach beyond the sandbox. No plugin has one until the operator has agreed to it."""

import shlex
from collections.abc import Collection, Iterable
from typing import Final

from plugbay_host.errors import PlugbayError

# Agreeing to an install, or approving, grants this one. Each of the others must be named.
BUILD: Final = "build"
HOST_NETWORK: Final = "host-network"
PRIVILEGED: Final = "privileged"
LINUX_CAPABILITIES: Final = {
    "NET_RAW": "craft and capture raw packets",
    "NET_ADMIN": "change network interfaces, routes and firewall rules",
    "NET_BIND_SERVICE": "listen on ports below 1024",
    "SYS_PTRACE": "trace processes and read their memory",
}
MEANINGS: Final = {
    BUILD: "build its Dockerfile, which runs any command, and run the image",
    HOST_NETWORK: "share this machine's network, which opens its port to other machines",
    PRIVILEGED: "run privileged, which is as good as root on this machine",
    **LINUX_CAPABILITIES,
}


def described(privileges: Collection[str]) -> list[str]:
    return [f"to {meaning} ({name})" for name, meaning in MEANINGS.items() if name in privileges]


def to_name(privileges: Collection[str]) -> list[str]:
    """Those that need a consent of their own."""
    return [name for name in MEANINGS if name in privileges and name != BUILD]


def as_options(privileges: Collection[str]) -> str:
    return "".join(f" --grant {name}" for name in to_name(privileges))


def approval_command(plugin_id: str, privileges: Collection[str]) -> str:
    return f"plugbay approve {shlex.quote(plugin_id)}{as_options(privileges)}"


def require_named(plugin_id: str, wanted: Collection[str], named: Iterable[str]) -> None:
    if unnamed := set(to_name(wanted)).difference(named):
        raise PlugbayError(
            f"{plugin_id} asks {'; '.join(described(unnamed))}. That takes a consent of its own, "
            f"so nothing was changed. If you agree, add{as_options(unnamed)}"
        )
