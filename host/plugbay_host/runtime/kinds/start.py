"""What a launcher is given, and what it gives back."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from plugbay_runner.sandbox import Policy, unenforced

if TYPE_CHECKING:
    from plugbay_host.plugins.manifest import Manifest
    from plugbay_host.runtime.generation import Generation
    from plugbay_host.runtime.launchers import Launch
    from plugbay_host.runtime.services import Services


@dataclass(frozen=True, slots=True)
class Start:
    generation: Generation
    services: Services
    # Names the slow step under way, for the status and the log.
    progress: Callable[[str], None]
    # Tells the routers that the generation's components have changed.
    republish: Callable[[], None]
    # Whether no other generation of the plugin can be running.
    alone: bool

    async def policy(self) -> Policy:
        """What the plugin's processes may do. Also creates its folders."""
        generation = self.generation
        packages = generation.environment.path if generation.environment else None
        policy = await self.services.permissions.policy_for(generation.snapshot, packages)
        if gaps := unenforced(policy):
            generation.warn(f"This system cannot enforce the sandbox's rules on: {'; '.join(gaps)}.")
        return policy


# It runs while the old generation serves, with no deadline, so it is the place for a build. A stop
# cancels it. It raises a PlugbayError to refuse, and leaves what it makes to `generation.resources`.
KindLauncher = Callable[[Start], Awaitable["Launch"]]


class Placement(Protocol):
    """Somewhere else to run plugins. It stands in for their environment and their kind's launcher."""

    def takes(self, manifest: Manifest) -> bool: ...

    async def launch(self, start: Start) -> Launch: ...
