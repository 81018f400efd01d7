"""Plugins' own web surface, put together: routes, pages, the pages' bridge, and artifacts."""

from plugbay_host.capabilities import artifacts
from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.operations.bridge import Bridge
from plugbay_host.operations.service import Operations
from plugbay_host.plugins.kinds.container import spec_of
from plugbay_host.routing.routes import Routes
from plugbay_host.routing.tools import Tools
from plugbay_host.runtime.services import Services
from plugbay_host.services.artifacts import Artifacts
from plugbay_host.services.pages import Pages
from plugbay_host.store.database import Database


class Surface:
    """Construct it before plugins start."""

    def __init__(
        self,
        services: Services,
        database: Database,
        capabilities: Capabilities,
        tools: Tools,
        operations: Operations,
    ) -> None:
        self.routes = Routes(operations.catalog, services.settings.runtime.call_timeout)
        self.pages = Pages(operations.catalog, database)
        self.pages.sources.append(services.page_readers.get)
        self._plugins = operations.catalog.plugins
        self.artifacts = Artifacts(services.home, services.settings.artifacts, self._largest_artifact)
        self.bridge = Bridge(
            services, capabilities, tools, operations, self.routes, self.pages, self.artifacts
        )
        artifacts.provide(capabilities, self.artifacts)

    def _largest_artifact(self, plugin_id: str) -> int | None:
        plugin = self._plugins.get(plugin_id)
        spec = spec_of(plugin.found.manifest if plugin else None)
        return spec.artifacts.max_file_bytes if spec else None
