"""The operator's means, put together."""

from plugbay_host.audit import Audit
from plugbay_host.chat.service import Chat
from plugbay_host.operations.chat_commands import ChatCommands
from plugbay_host.operations.config_editor import ConfigEditor
from plugbay_host.operations.switches import Switches
from plugbay_host.operations.tool_rules import ToolRules
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.fleet import Fleet
from plugbay_host.runtime.installer import Installer
from plugbay_host.runtime.services import Services
from plugbay_host.store.database import Database


class Operations:
    """Construct it before plugins start."""

    def __init__(
        self,
        services: Services,
        database: Database,
        catalog: Catalog,
        fleet: Fleet,
        installer: Installer,
        chat: Chat,
    ) -> None:
        self.catalog = catalog
        self.audit = Audit(services.home)
        self.timeline = services.records.timeline
        self.switches = Switches(database, catalog)
        self.tool_rules = ToolRules(services.home, services.settings, catalog)
        self.config = ConfigEditor(fleet, services)
        commands = ChatCommands(services.settings, catalog, fleet, installer, self.audit)
        chat.handling.answer_reserved = commands.answer
