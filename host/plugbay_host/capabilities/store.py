"""`ctx.store`: the caller's own keys and values."""

from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.key_values import KeyValues
from plugbay_sdk.capabilities.store import StoreDelete, StoreGet, StoreIncrement, StoreKeys, StoreSet


def provide(capabilities: Capabilities, values: KeyValues) -> None:
    @capabilities.provides(StoreGet)
    async def get(call: StoreGet, caller: Generation) -> Any:
        return await values.get(caller.plugin_id, call.key, call.default)

    @capabilities.provides(StoreSet)
    async def set_value(call: StoreSet, caller: Generation) -> None:
        await values.set(caller.plugin_id, call.key, call.value)

    @capabilities.provides(StoreIncrement)
    async def increment(call: StoreIncrement, caller: Generation) -> int:
        return await values.increment(caller.plugin_id, call.key, call.by)

    @capabilities.provides(StoreDelete)
    async def delete(call: StoreDelete, caller: Generation) -> bool:
        return await values.delete(caller.plugin_id, call.key)

    @capabilities.provides(StoreKeys)
    async def keys(call: StoreKeys, caller: Generation) -> list[str]:
        return await values.keys(caller.plugin_id, call.prefix)
