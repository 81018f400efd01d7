"""Runs each chat-bot plugin in its own process, and swaps versions without losing a call."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plugbay_host.errors import PlugbayError, ReloadFailed, UnknownPlugin
lazy from plugbay_host.collector import collector_paused

if TYPE_CHECKING:
    from plugbay_host.host import Host
    from plugbay_host.routing.hooks import Fired
    from plugbay_host.runtime.status import PluginStatus
    from plugbay_sdk.errors import CallFailed, ErrorCode

__all__ = [
    "CallFailed",
    "ErrorCode",
    "Fired",
    "Host",
    "PlugbayError",
    "PluginStatus",
    "ReloadFailed",
    "UnknownPlugin",
]

# Imported on first use, so that commands which only talk to the daemon start quickly.
_LAZY = {
    "CallFailed": "plugbay_sdk.errors",
    "ErrorCode": "plugbay_sdk.errors",
    "Fired": "plugbay_host.routing.hooks",
    "Host": "plugbay_host.host",
    "PluginStatus": "plugbay_host.runtime.status",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with collector_paused():
        return getattr(import_module(_LAZY[name]), name)
