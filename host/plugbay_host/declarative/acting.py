"""The host acting for a plugin: under its name, its permissions and its limits."""

import asyncio
from functools import partial
from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat.origin import Origin
from plugbay_host.errors import PlugbayError
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.cause import Cause, current_cause
from plugbay_host.runtime.components import Component, HostHandler
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.schedules import Schedule
from plugbay_sdk.errors import CallFailed, ErrorCode


def component(
    generation: Generation,
    kind: str,
    name: str,
    handler: HostHandler,
    *,
    schedule: Schedule | None = None,
    **metadata: Any,
) -> Component:
    return Component(
        generation.plugin_id,
        kind,
        name,
        metadata,
        schedule=schedule,
        in_host=partial(_as_handler, handler),
    )


async def _as_handler(handler: HostHandler, kwargs: dict[str, Any]) -> Any:
    try:
        return await handler(kwargs)
    except PlugbayError as error:
        raise CallFailed(ErrorCode.E_PLUGIN_ERROR, str(error)) from None


async def ask(declared: Component, **kwargs: Any) -> Any:
    assert declared.in_host is not None
    return await declared.in_host(kwargs)


class Acting:
    def __init__(self, catalog: Catalog, capabilities: Capabilities) -> None:
        self._catalog = catalog
        self._capabilities = capabilities

    def require_running(self, generation: Generation) -> None:
        """Work that has begun outlasts a swap, but not the plugin's being disabled or removed."""
        plugin = self._catalog.plugins.get(generation.plugin_id)
        if plugin is None or not (plugin.current or plugin.holding):
            raise PlugbayError(f"{generation.plugin_id} has been stopped.")

    async def call(self, generation: Generation, capability: str, **arguments: Any) -> dict[str, Any]:
        """The capability's answer. Its failure is raised as a PlugbayError."""
        await asyncio.sleep(generation.allowance.capability_calls.borrow())
        self.require_running(generation)
        generation.meter.capability_calls += 1
        try:
            answer: dict[str, Any] = await self._capabilities.serve(generation, capability, arguments)
        except CallFailed as error:
            raise PlugbayError(error.message) from None
        if not answer.get("success"):
            raise PlugbayError(answer.get("error") or f"{capability} failed.")
        return answer

    async def send(self, generation: Generation, text: str, chat_id: str) -> None:
        # With no message behind it the plugin is the root of the chain, so the send counts as unprompted.
        token = current_cause.set(
            current_cause.get() if Origin.current() else Cause(generation, None, None, 1)
        )
        try:
            await self.call(
                generation, "send.text", text=text, stream_id=chat_id, sync_to_maisaka_history=True
            )
        finally:
            current_cause.reset(token)
