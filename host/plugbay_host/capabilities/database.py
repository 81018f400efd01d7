"""`ctx.db`: the plugin's own tables, and four of the host's to read."""

from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.generation import Generation
from plugbay_host.services.tables import Tables
from plugbay_host.services.tables.private import NeverWritten
from plugbay_host.services.tables.view import UnknownColumn
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.database import (
    DatabaseCount,
    DatabaseDelete,
    DatabaseGet,
    DatabaseQuery,
    DatabaseSave,
)


def provide(capabilities: Capabilities, tables: Tables) -> None:
    async def run(call: DatabaseQuery, plugin_id: str) -> Any:
        model, filters, data = call.model_name, call.filters, call.data
        match call.query_type:
            case "get":
                limit = 1 if call.single_result else call.limit
                rows = await tables.read(plugin_id, model, lambda it: it.get(filters, call.order_by, limit))
                return next(iter(rows), None) if call.single_result else rows
            case "count":
                return await tables.read(plugin_id, model, lambda it: it.count(filters))
            case "update" | "delete" if not (filters or call.all_rows):
                raise PlugbayError(f"To {call.query_type} every row, pass all_rows=True; else `filters`.")
            case "delete":
                return await tables.write(plugin_id, model, lambda it: it.delete(filters))
            case "create" if data:
                return await tables.write(plugin_id, model, lambda it: it.create(data))
            case "update" if data:
                return await tables.write(plugin_id, model, lambda it: it.update(filters, data))
        raise PlugbayError(f"Pass the `data` to {call.query_type}.")

    @capabilities.provides(DatabaseQuery)
    async def query(call: DatabaseQuery, caller: Generation) -> Any:
        try:
            return await run(call, caller.plugin_id)
        except UnknownColumn as error:
            if not isinstance(error, NeverWritten):
                caller.log("warning", f"No row of {call.model_name} matched. {error}")
            if call.query_type == "get":
                return None if call.single_result else []
            return 0

    @capabilities.provides(DatabaseGet)
    async def get(call: DatabaseGet, caller: Generation) -> Any:
        return await query(DatabaseQuery(query_type="get", **vars(call)), caller)

    @capabilities.provides(DatabaseCount)
    async def count(call: DatabaseCount, caller: Generation) -> Any:
        return await query(DatabaseQuery(query_type="count", **vars(call)), caller)

    @capabilities.provides(DatabaseDelete)
    async def delete(call: DatabaseDelete, caller: Generation) -> Any:
        return await query(DatabaseQuery(query_type="delete", **vars(call)), caller)

    @capabilities.provides(DatabaseSave)
    async def save(call: DatabaseSave, caller: Generation) -> Json:
        return await tables.write(
            caller.plugin_id, call.model_name, lambda it: it.save(call.data, call.key_field, call.key_value)
        )
