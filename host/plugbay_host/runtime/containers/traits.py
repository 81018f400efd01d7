"""Where engines differ, as each one's `info` tells."""

import shutil
from dataclasses import dataclass
from typing import Any, Final, Self

# It drops slirp4netns, and runs pasta only for ordinary users.
_FIRST_WITHOUT_SLIRP: Final = 6


@dataclass(frozen=True, slots=True)
class Traits:
    """The defaults are Docker's."""

    is_rootless: bool = False
    # A `--network` that reaches out, and that nothing outside can reach into.
    closed_network: str | None = None
    # The cgroup controllers with which it can limit a container.
    controllers: frozenset[str] = frozenset({"cpu", "memory", "pids"})

    @classmethod
    def of(cls, info: dict[str, Any]) -> Self:
        if (host := info.get("host")) is None:
            return cls()
        is_rootless, network = host["security"]["rootless"], None
        if shutil.which("nsenter") and not host.get("serviceIsRemote"):
            major = int(info["version"]["Version"].partition(".")[0])
            if is_rootless:
                network = "private"
            elif major < _FIRST_WITHOUT_SLIRP and host.get("slirp4netns", {}).get("executable"):
                network = "slirp4netns"
        return cls(is_rootless, network, frozenset(host.get("cgroupControllers") or ()))
