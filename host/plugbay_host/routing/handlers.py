"""What hooks and events share: calling a subscriber whose failure must not fail the operation."""

from typing import Any

from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.components import Component
from plugbay_host.store.chats import ChatRecord
from plugbay_sdk.errors import CallFailed, ErrorCode


class HandlerFailed(Exception):
    """Already logged against its plugin."""


async def call_handler(catalog: Catalog, handler: Component, kwargs: dict[str, Any], timeout: float) -> Any:
    """The handler's value, or None if a swap has removed the handler meanwhile."""
    plugin = catalog.plugins.get(handler.plugin_id)
    try:
        return await plugin.invoke(handler.type, handler.name, kwargs, timeout) if plugin else None
    except CallFailed as error:
        if error.code is ErrorCode.E_UNAVAILABLE:
            return None
        if "traceback" not in error.details:  # An exception is logged where it arrives.
            report(catalog, handler, f"failed: {error.message}")
        raise HandlerFailed from error


def report(catalog: Catalog, handler: Component, what: str) -> None:
    plugin = catalog.plugins.get(handler.plugin_id)
    if plugin and plugin.current:
        plugin.current.log("warning", f"The handler {handler.name!r} {what}")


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
