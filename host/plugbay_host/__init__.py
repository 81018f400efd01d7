"""Runs each chat-bot plugin in its own process, and swaps versions without losing a call."""

# Most are lazy, so that commands which only talk to the daemon start quickly.
from plugbay_host.errors import PlugbayError, ReloadFailed, UnknownPlugin
lazy from plugbay_host.host import Host
lazy from plugbay_host.routing.hooks import Fired
lazy from plugbay_host.runtime.status import PluginStatus
lazy from plugbay_sdk.errors import CallFailed, ErrorCode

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
