"""What the runtime is given by the layers around it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from shutil import rmtree
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakKeyDictionary

from plugbay_host.plugins.environments import Environments
from plugbay_host.plugins.permissions import Permissions
from plugbay_host.runtime.containers.depot import Depot

if TYPE_CHECKING:
    from plugbay_host.home import Home
    from plugbay_host.logs import PluginLogs
    from plugbay_host.plugins.manifest import Manifest
    from plugbay_host.runtime.background import Background
    from plugbay_host.runtime.generation import CapabilityServer, Generation
    from plugbay_host.runtime.kinds.start import Placement
    from plugbay_host.runtime.launchers import Launcher
    from plugbay_host.runtime.plugin import Plugin
    from plugbay_host.settings import Settings
    from plugbay_host.store.plugins import PluginRecords


class Publisher(Protocol):
    """Whoever routes calls to components."""

    async def check(self, candidate: Generation) -> None:
        """Warn about the candidate's declarations, or refuse them with a PlugbayError."""

    def publish(self, plugin: Plugin) -> None:
        """The plugin's state or its current generation has changed."""


class Schemas(Protocol):
    """Whoever can apply a JSON Schema that a plugin wrote, in a bounded time."""

    def usable_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Raises ValueError."""

    def problems(self, schema: dict[str, Any], value: Any) -> list[str]: ...


@dataclass(frozen=True, slots=True)
class Services:
    home: Home
    settings: Settings
    records: PluginRecords
    logs: PluginLogs
    launcher: Launcher
    background: Background
    publisher: Publisher
    capabilities: CapabilityServer
    schemas: Schemas
    placements: list[Placement] = field(default_factory=list)
    # For each generation whose page is not in its `pages` folder, what reads the page's files.
    page_readers: WeakKeyDictionary[Generation, Callable[[PurePosixPath, int], Awaitable[bytes]]] = field(
        default_factory=WeakKeyDictionary
    )
    environments: Environments = field(init=False)
    permissions: Permissions = field(init=False)
    depot: Depot = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "environments", Environments(self.home, self.settings))
        object.__setattr__(self, "permissions", Permissions(self.home, self.records.grants))
        object.__setattr__(self, "depot", Depot(self.home, self.settings.containers, self.records))
        rmtree(self.trees, ignore_errors=True)  # A killed host's.

    @property
    def trees(self) -> Path:
        """Where snapshots are unpacked for the programs that run from them."""
        return self.home.state / "trees"

    def placement_of(self, manifest: Manifest) -> Placement | None:
        return next((placement for placement in self.placements if placement.takes(manifest)), None)
