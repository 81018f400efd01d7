"""What a container may use: what it asks for, up to the operator's limits."""

import math
import os
from collections.abc import Iterator
from typing import Final

from plugbay_host.plugins.container_spec import Resources
from plugbay_host.runtime.containers.traits import Traits
from plugbay_host.settings.containers import ContainerSettings

_UNITS: Final = {"b": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_FIX: Final = "To give it more, raise containers.%s in plugbay.toml."


def limit_options(asked: Resources, settings: ContainerSettings, traits: Traits) -> list[str]:
    """An engine may refuse to start a container with a limit that it cannot set."""
    return [option for name, option in _by_controller(asked, settings).items() if name in traits.controllers]


def shortfalls(asked: Resources, settings: ContainerSettings, traits: Traits) -> Iterator[str]:
    """A warning for each limit that is not as asked."""
    if lacking := sorted(_by_controller(asked, settings).keys() - traits.controllers):
        yield (
            f"The engine cannot limit its {', '.join(lacking)}. "
            "Rootless Podman needs cgroup v2, with those controllers delegated to its user."
        )
    if asked.memory and _in_bytes(asked.memory) > settings.memory_mb * _UNITS["m"]:
        yield f"It asks for {asked.memory} of memory and gets {settings.memory_mb}m. {_FIX % 'memory_mb'}"
    if asked.pids_limit and asked.pids_limit > settings.pids:
        yield f"It asks for {asked.pids_limit} processes and gets {settings.pids}. {_FIX % 'pids'}"


def _by_controller(asked: Resources, settings: ContainerSettings) -> dict[str, str]:
    memory = settings.memory_mb * _UNITS["m"]
    options = {
        "memory": f"--memory={math.ceil(min(_in_bytes(asked.memory), memory)) if asked.memory else memory}",
        "pids": f"--pids-limit={min(asked.pids_limit or settings.pids, settings.pids)}",
    }
    if asked.cpus:  # Docker refuses more than the machine has.
        options["cpu"] = f"--cpus={min(asked.cpus, os.cpu_count() or 1):.2f}"
    return options


def _in_bytes(size: str) -> float:
    return float(size) if size[-1].isdigit() else float(size[:-1]) * _UNITS[size[-1].lower()]
