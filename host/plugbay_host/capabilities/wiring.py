"""Connects each proxy to the part of the host that serves it."""

from typing import Protocol

from plugbay_host.agent.service import Agent
from plugbay_host.audit import Audit
from plugbay_host.capabilities import (
    api,
    chat,
    component,
    config,
    database,
    emoji,
    frequency,
    gateway,
    knowledge,
    llm,
    maisaka,
    market,
    message,
    person,
    render,
    send,
    statistics,
    store,
    tool,
    webui,
)
from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat.service import Chat
from plugbay_host.models.service import Models
from plugbay_host.routing.apis import Apis
from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.tools import Tools
from plugbay_host.runtime.fleet import Fleet
from plugbay_host.runtime.services import Services
from plugbay_host.services.back_ends import BackEnds
from plugbay_host.store.database import Database
from plugbay_host.store.key_values import KeyValues


class Parts(Protocol):
    agent: Agent
    back_ends: BackEnds
    chat: Chat
    key_values: KeyValues
    models: Models
    tools: Tools
    fleet: Fleet


def provide_all(
    capabilities: Capabilities, parts: Parts, services: Services, stored: Database, catalog: Catalog
) -> None:
    settings, back_ends, chats = services.settings, parts.back_ends, parts.chat.chats
    api.provide(capabilities, Apis(catalog, settings.runtime.call_timeout))
    chat.provide(capabilities, parts.chat)
    component.provide(capabilities, catalog, parts.fleet, settings, Audit(services.home))
    config.provide(capabilities, settings)
    database.provide(capabilities, back_ends.tables)
    emoji.provide(capabilities, back_ends.stickers)
    frequency.provide(capabilities, parts.agent)
    gateway.provide(capabilities, parts.chat)
    knowledge.provide(capabilities, back_ends.memory, chats)
    llm.provide(capabilities, parts.models)
    maisaka.provide(capabilities, parts.agent)
    market.provide(capabilities, back_ends.market, catalog.plugins, settings.network.allow_private)
    message.provide(capabilities, parts.chat)
    person.provide(capabilities, parts.chat.persons)
    render.provide(capabilities, back_ends.renderer, services.records.grants)
    send.provide(capabilities, parts.chat)
    statistics.provide(capabilities, stored, parts.models.usage, chats)
    store.provide(capabilities, parts.key_values)
    tool.provide(capabilities, parts.tools, chats)
    webui.provide(capabilities, back_ends.uploads)
