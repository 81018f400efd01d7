"""The services, put together."""

from plugbay_host.chat.service import Chat
from plugbay_host.home import Home
from plugbay_host.models.service import Models
from plugbay_host.plugins.market import Market
from plugbay_host.routing.hooks import Hooks
from plugbay_host.runtime.background import Background
from plugbay_host.services.browser import Browser
from plugbay_host.services.knowledge.index import Index
from plugbay_host.services.knowledge.memory import Memory
from plugbay_host.services.renderer import Renderer
from plugbay_host.services.stickers import Stickers
from plugbay_host.services.tables import Tables
from plugbay_host.services.uploads import Uploads
from plugbay_host.settings import Settings
from plugbay_host.store.database import Database
from plugbay_host.store.retention import Retention


class BackEnds:
    """Each one opens its files and processes on first use. Close them once the plugins have unloaded."""

    def __init__(
        self,
        home: Home,
        settings: Settings,
        database: Database,
        chat: Chat,
        hooks: Hooks,
        models: Models,
        background: Background,
    ) -> None:
        self._browser = Browser(settings.render, background)
        self._index = Index(home, settings.knowledge)
        self.market = Market(home, settings.install.market)
        self.memory = Memory(self._index, hooks, models, background)
        self.renderer = Renderer(settings.render, self._browser, settings.network.allow_private)
        self.stickers = Stickers(settings.emoji, database, hooks, models)
        self.tables = Tables(home, settings.db, database)
        self.uploads = Uploads(home)
        if days := settings.history.keep_days:
            background.spawn(Retention(database, chat.media, days).run())

    async def close(self) -> None:
        await self._browser.close()
        await self.memory.close()
        await self._index.close()
        await self.tables.close()
        await self.uploads.clear()
