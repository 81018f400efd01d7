"""Connects the services to their proxies."""

from plugbay_host.capabilities import database, emoji, knowledge, market, person, render, webui
from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat.service import Chat
from plugbay_host.routing.catalog import Catalog
from plugbay_host.services.back_ends import BackEnds
from plugbay_host.store.grants import GrantRecords


def provide_back_ends(
    capabilities: Capabilities, back_ends: BackEnds, chat: Chat, catalog: Catalog, grants: GrantRecords
) -> None:
    database.provide(capabilities, back_ends.tables)
    emoji.provide(capabilities, back_ends.stickers)
    knowledge.provide(capabilities, back_ends.memory, chat.chats)
    market.provide(capabilities, back_ends.market, catalog.plugins, chat.settings.network.allow_private)
    person.provide(capabilities, chat.persons)
    render.provide(capabilities, back_ends.renderer, grants)
    webui.provide(capabilities, back_ends.uploads)
