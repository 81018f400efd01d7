"""What hooks and events share: calling a subscriber whose failure must not fail the operation."""

from typing import Any

from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.status import State
from plugbay_host.store.chats import ChatRecord
from plugbay_sdk.errors import CallFailed, ErrorCode
lazy from plugbay_host.runtime.plugin import Plugin


class HandlerFailed(Exception):
    """Already logged against its plugin, or shown in its status. The argument says why."""


async def call_handler(
    catalog: Catalog, handler: Component, kwargs: dict[str, Any], timeout: float, *, blocking: bool = False
) -> Any:
    """The handler's value, or None if it has been removed or switched off meanwhile.

    A `blocking` one, which others wait for, is suspended if it keeps timing out.
    """
    plugin = catalog.plugins.get(handler.plugin_id)
    if plugin is None:
        return None
    if plugin.alarm:  # It is down, and its next try at loading is not worth waiting for.
        raise HandlerFailed(f"{plugin.id} is {plugin.state}.")
    suspensions = plugin.suspensions
    if blocking and suspensions.records and not suspensions.admits(handler.name):
        raise HandlerFailed(suspensions.describe(handler.name))
    try:
        result = await plugin.invoke(handler.type, handler.name, kwargs, timeout)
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
