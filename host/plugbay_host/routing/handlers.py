"""What hooks and events share: calling a subscriber whose failure must not fail the operation."""

import asyncio
import os
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from plugbay_host.errors import failing
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.status import State
from plugbay_host.store.chats import ChatRecord
from plugbay_sdk.errors import CallFailed, ErrorCode
lazy from plugbay_host.runtime.plugin import Plugin


class HandlerFailed(Exception):
    """Already logged against its plugin, or shown in its status. The argument says why."""


def call_handler(
    catalog: Catalog, handler: Component, kwargs: dict[str, Any], timeout: float, *, blocking: bool = False
) -> Awaitable[Any]:
    """As `Plugin.invoke`. It gives None if the handler has been removed or switched off meanwhile.

    A `blocking` one, which others wait for, is suspended if it keeps timing out.
    """
    plugin = catalog.plugins.get(handler.plugin_id)
    if plugin is None:
        return asyncio.sleep(0)
    if plugin.alarm:  # It is down, and its next try at loading is not worth waiting for.
        return failing(HandlerFailed(f"{plugin.id} is {plugin.state}."))
    suspensions = plugin.suspensions
    if blocking and suspensions.records and not suspensions.admits(handler.name):
        return failing(HandlerFailed(suspensions.describe(handler.name)))
    answer = plugin.invoke(handler.type, handler.name, kwargs, timeout)
    return _outcome(answer, catalog, plugin, handler, blocking)


async def fan_out(
    catalog: Catalog,
    background: Background,
    handlers: list[Component],
    kwargs: dict[str, Any],
    timeout: float,
) -> None:
    """Call them all at once. The plugins woken on this core run before the host turns to their answers."""
    *calls, last = [call_handler(catalog, handler, kwargs, timeout) for handler in handlers]
    if calls:
        os.sched_yield()
    others = [background.spawn(value_if_any(call), at_once=True) for call in calls]
    await value_if_any(last)
    if others:
        await asyncio.wait(others)


async def value_if_any(call: Awaitable[Any]) -> Any:
    with suppress(HandlerFailed):
        return await call


async def _outcome(
    answer: Awaitable[Any], catalog: Catalog, plugin: Plugin, handler: Component, blocking: bool
) -> Any:
    suspensions = plugin.suspensions
    try:
        result = await answer
    except CallFailed as error:
        if error.code is ErrorCode.E_UNAVAILABLE and _is_withdrawn(plugin, handler):
            return None
        if "traceback" not in error.details:  # An exception is logged where it arrives.
            report(catalog, handler, f"failed: {error.message}")
        if blocking and error.code is ErrorCode.E_TIMEOUT and suspensions.timed_out(handler.name):
            plugin.log("error", suspensions.describe(handler.name))
        elif error.code is ErrorCode.E_PLUGIN_ERROR:
            _answered(plugin, handler)
        raise HandlerFailed(error.message) from error
    if suspensions.records:
        _answered(plugin, handler)
    return result


def _answered(plugin: Plugin, handler: Component) -> None:
    if plugin.suspensions.answered(handler.name):
        plugin.log("info", f"The handler {handler.name!r} answers again, and is no longer suspended.")


def _is_withdrawn(plugin: Plugin, handler: Component) -> bool:
    if plugin.current is None:
        return plugin.state not in (State.STARTING, State.FAILED)
    successor = plugin.current.components.get(handler.key)
    return successor is None or not successor.enabled


def report(catalog: Catalog, handler: Component, what: str) -> None:
    plugin = catalog.plugins.get(handler.plugin_id)
    if plugin and plugin.current:
        plugin.current.log("warning", f"The handler {handler.name!r} {what}")


def complain(catalog: Catalog, handler: Component, what: str) -> None:
    report(catalog, handler, f"{what}; ignored.")


def warn(catalog: Catalog, component: Component, text: str) -> None:
    """Tell the operator once, in the status of the component's plugin."""
    plugin = catalog.plugins.get(component.plugin_id)
    if plugin and plugin.current:
        plugin.current.warn(text)


def applies(handler: Component, kwargs: dict[str, Any], chat: ChatRecord | None = None) -> bool:
    """Whether a handler that is limited to some chats wants this payload."""
    if chat:
        return handler.allows(chat.id, chat.platform, chat.group_id)
    match kwargs.get("message"):
        case {"session_id": str(session), "platform": str(platform), "message_info": dict(info)}:
            group = info.get("group_info")
            return handler.allows(
                session, platform, str(group.get("group_id")) if isinstance(group, dict) else None
            )
    stream = kwargs.get("session_id") or kwargs.get("stream_id")
    return not handler.allowed_sessions or not isinstance(stream, str) or stream in handler.allowed_sessions
