"""What the runtime is given by the layers around it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from plugbay_host.plugins.environments import Environments
from plugbay_host.plugins.permissions import Permissions

if TYPE_CHECKING:
    from plugbay_host.home import Home
    from plugbay_host.logs import PluginLogs
    from plugbay_host.runtime.background import Background
    from plugbay_host.runtime.generation import CapabilityServer, Generation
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
    environments: Environments = field(init=False)
    permissions: Permissions = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "environments", Environments(self.home, self.settings))
        object.__setattr__(self, "permissions", Permissions(self.home, self.records.grants))
