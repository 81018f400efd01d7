"""Status, swaps and tool calls."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException

from plugbay_host.runtime.status import PluginStatus
from plugbay_host.web.auditing import Audited
from plugbay_host.web.dependencies import KnownPlugin, RunningHost
from plugbay_host.web.responses import Json
from plugbay_runner.wire.codec import Encoder
from plugbay_sdk.errors import CallFailed

router = APIRouter(prefix="/plugins", tags=["plugins"])


@dataclass(frozen=True, slots=True)
class Returned:
    result: Any


@router.get("", response_model=dict[str, PluginStatus])
async def list_plugins(host: RunningHost) -> Json:
    """Every plugin's status, by id."""
    return Json(host.status())


@router.get("/{plugin}", response_model=PluginStatus)
async def show_plugin(host: RunningHost, plugin: KnownPlugin) -> Json:
    return Json(host.fleet[plugin].status())


@router.post("/{plugin}/reload", response_model=PluginStatus)
async def reload(host: RunningHost, plugin: str) -> Json:
    """Swap in the source on disk. Like the next three, it answers once the change has taken effect."""
    return Json(await host.reload(plugin))


@router.post("/{plugin}/rollback", response_model=PluginStatus)
async def rollback(host: RunningHost, plugin: str) -> Json:
    """Swap in the version that served before."""
    return Json(await host.rollback(plugin))


@router.post("/{plugin}/enable", response_model=PluginStatus)
async def enable(host: RunningHost, plugin: str) -> Json:
    """Start a disabled plugin."""
    return Json(await host.enable(plugin))


@router.post("/{plugin}/disable", response_model=PluginStatus)
async def disable(host: RunningHost, plugin: str) -> Json:
    """Stop it, and keep it stopped after a restart."""
    return Json(await host.disable(plugin))


@router.post("/{plugin}/tools/{tool:path}", response_model=Returned)
async def call_tool(
    host: RunningHost,
    entry: Audited,
    plugin: KnownPlugin,
    tool: str,
    args: Annotated[dict[str, Any] | None, Body()] = None,
) -> Json:
    """The body is the tool's arguments. Bytes in the result become base64."""
    require_sendable(args)
    entry.detail = tool
    return Json(Returned(await host.call_tool(plugin, tool, args or {})))


def require_sendable(args: dict[str, Any] | None) -> None:
    try:
        Encoder().encode([[args]])  # As deep as they lie in a call.
    except CallFailed as error:
        raise HTTPException(422, error.message) from None
