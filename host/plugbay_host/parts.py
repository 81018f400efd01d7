"""Builds everything above the runtime, and connects it."""

from plugbay_host.agent.built_in_tools import add_built_in_tools
from plugbay_host.agent.service import Agent
from plugbay_host.capabilities.wiring import provide_all
from plugbay_host.chat.service import Chat
from plugbay_host.declarative.service import Declarative
from plugbay_host.models.requests import Client
from plugbay_host.models.service import Models
from plugbay_host.operations.service import Operations
from plugbay_host.operations.surface import Surface
from plugbay_host.plugins.whereabouts import Register
from plugbay_host.routing.background_work import BackgroundWork
from plugbay_host.runtime.fleet import Fleet
from plugbay_host.runtime.installer import Installer
from plugbay_host.runtime.services import Services
from plugbay_host.services.back_ends import BackEnds
from plugbay_host.store.database import Database
from plugbay_host.store.key_values import KeyValues
from plugbay_host.switchboard import Switchboard


class Parts:
    def __init__(
        self,
        services: Services,
        database: Database,
        fleet: Fleet,
        board: Switchboard,
        *,
        agent: bool,
        idle: bool,
        model_client: Client | None,
    ) -> None:
        settings, background = services.settings, services.background
        catalog, hooks, events = board.catalog, board.hooks, board.events
        tools, capabilities = board.tools, board.capabilities
        self.fleet, self.tools = fleet, tools
        self.models = models = Models(settings.llm, database, catalog, background, model_client)
        self.chat = chat = Chat(settings, database, catalog, hooks, events, background)
        self.back_ends = BackEnds(services.home, settings, database, chat, hooks, models, background)
        self.agent = Agent(chat, models, tools, catalog, hooks, events, background, enabled=agent)
        add_built_in_tools(tools, self.back_ends, chat.outbound)
        self.declarative = Declarative(database, catalog, capabilities, tools, self.agent)
        self.key_values = KeyValues(database)
        self.background_work = BackgroundWork(catalog, database, background)
        self.installer = Installer(self.fleet, services, idle=idle)
        self.operations = Operations(services, database, catalog, self.fleet, self.installer, chat)
        self.surface = Surface(services, database, capabilities, tools, self.operations)
        provide_all(capabilities, self, services, database, catalog)
        for keeper in (
            services.records,
            services.logs,
            self.key_values,
            self.background_work,
            self.declarative,
            self.back_ends.memory,
            self.operations.switches,
            self.surface.pages,
            self.chat.gateways,
            hooks.guards,
            Register(services.home),
        ):
            self.installer.on_purge.append(keeper.purge)
