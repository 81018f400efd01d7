"""The routing of calls, as far as it works before any plugin runs."""

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.events import Events
from plugbay_host.routing.hook_points import HookPoints
from plugbay_host.routing.hooks import Hooks
from plugbay_host.routing.tools import Tools
from plugbay_host.runtime.background import Background
from plugbay_host.settings import Settings


class Switchboard:
    def __init__(self, settings: Settings, points: HookPoints) -> None:
        points.set_built_in(settings.chat.hook_timeout)
        self.background = Background()
        self.capabilities = Capabilities()
        self.catalog = Catalog()
        self.hooks = Hooks(self.catalog, self.background, points)
        self.events = Events(self.catalog, self.background, settings)
        self.tools = Tools(self.catalog, self.hooks, settings)
