"""Each plugin's own tables, and its read-only view of the host's.

A plugin has its own file and its own connections, so its slow query or large write delays only itself.
"""

from collections.abc import Callable

from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.services.tables.host_models import HOST_MODELS
from plugbay_host.services.tables.private import SCHEMA, PrivateTable
from plugbay_host.services.tables.view import View
from plugbay_host.settings.services import DbSettings
from plugbay_host.store.database import Database
from plugbay_host.store.side_file import SideFile


class Tables:
    def __init__(self, home: Home, settings: DbSettings, database: Database) -> None:
        self._home = home
        self._settings = settings
        self._database = database
        self._own_files: dict[str, SideFile] = {}
        self._host_readers: dict[str, SideFile] = {}

    async def read[T](self, plugin_id: str, model: str, work: Callable[[View], T]) -> T:
        if model not in HOST_MODELS:
            return await self.write(plugin_id, model, lambda table: work(table.view()))
        await self._database.settle()
        if plugin_id not in self._host_readers:
            self._host_readers[plugin_id] = SideFile(self._database.path)
        return await self._host_readers[plugin_id].run(lambda db: work(View(db, *HOST_MODELS[model])))

    async def write[T](self, plugin_id: str, model: str, work: Callable[[PrivateTable], T]) -> T:
        if model in HOST_MODELS:
            raise PlugbayError(f"{model} is the host's, and read-only. Use a table name of your own.")
        if plugin_id not in self._own_files:
            self._own_files[plugin_id] = SideFile(
                self._home.tables_dir(plugin_id) / "tables.db",
                SCHEMA,
                max_mib=self._settings.max_mib,
                when_full="Delete rows, or ask the operator to raise db.max_mib.",
            )
        return await self._own_files[plugin_id].run(lambda db: work(PrivateTable(db, model)))

    async def close(self) -> None:
        for file in (*self._own_files.values(), *self._host_readers.values()):
            await file.close()
