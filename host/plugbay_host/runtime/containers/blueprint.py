"""What the engine is told to make."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from plugbay_host.plugins.container_spec import DATA_PATH, ContainerSpec
from plugbay_host.runtime.containers.depot import Depot
from plugbay_host.runtime.containers.engine import Engine
from plugbay_host.runtime.containers.limits import limit_options

LOOPBACK: Final = "127.0.0.1"


@dataclass(frozen=True, slots=True)
class Blueprint:
    depot: Depot
    engine: Engine
    spec: ContainerSpec
    image: str
    config: dict[str, object]
    # Sent with every request, so that a server whose port others can reach may refuse them.
    token: str = field(default_factory=secrets.token_urlsafe)

    @property
    def variables(self) -> dict[str, str]:
        return self.spec.variables(self.config) | {"PLUGBAY_TOKEN": self.token}

    @property
    def network(self) -> str:
        """`host`, `bridge` with a published port, or one of its own that only a tunnel leads into."""
        asked, traits = self.spec.permissions, self.engine.traits
        # Raw packets pass only over a real bridge, which only root has.
        needs_bridge = not traits.is_rootless and (asked.privileged or "NET_RAW" in asked.cap_add)
        if asked.network == "host" or needs_bridge:
            return asked.network
        return traits.closed_network or "bridge"

    def options(self, folder: Path) -> Iterator[str]:
        """Each is one `--name=value`, so no value can be taken for an option."""
        spec = self.spec
        yield from (f"--label={self.depot.label}", f"--label=plugbay.plugin={spec.id}")
        # The host keeps the output and gives the time to stop, so removal need not wait.
        yield from ("--pull=never", "--log-driver=none", "--stop-timeout=0")
        # By name only: the engine takes the value from its environment, where other users cannot see it.
        yield from (f"--env={name}" for name in self.variables)
        yield f"--volume={folder / 'data'}:{DATA_PATH}:z"
        yield f"--volume={folder / 'artifacts'}:{spec.artifacts.path}:z"

        yield f"--network={self.network}"
        if self.network == "bridge":
            yield f"--publish={LOOPBACK}::{spec.mcp.port}/tcp"
        if spec.permissions.privileged:
            yield "--privileged"
        else:
            yield "--security-opt=no-new-privileges"
            # An engine may give these two to every container. Here they take consent.
            unasked = {"NET_RAW", "NET_BIND_SERVICE"}.difference(spec.permissions.cap_add)
            yield from (f"--cap-drop={name}" for name in sorted({"MKNOD", *unasked}))
            yield from (f"--cap-add={name}" for name in spec.permissions.cap_add)
        yield from limit_options(spec.resources, self.depot.settings, self.engine.traits)
