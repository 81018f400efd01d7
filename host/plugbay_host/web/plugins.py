"""Status, swaps and tool calls."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body

from plugbay_host.web.dependencies import KnownPlugin, RunningHost
from plugbay_host.web.responses import Json

router = APIRouter(prefix="/plugins", tags=["plugins"])


@router.get("")
async def list_plugins(host: RunningHost) -> Json:
    """Every plugin's status, by id."""
    return Json(host.status())


@router.get("/{plugin}")
async def show_plugin(host: RunningHost, plugin: KnownPlugin) -> Json:
    return Json(host.status()[plugin])


@router.post("/{plugin}/{action}")
async def operate_plugin(
    host: RunningHost, plugin: str, action: Literal["reload", "rollback", "enable", "disable"]
) -> Json:
    """Answers with the plugin's status once the change has taken effect."""
    return Json(await getattr(host, action)(plugin))


@router.post("/{plugin}/tools/{tool:path}")
async def call_tool(
    host: RunningHost, plugin: KnownPlugin, tool: str, args: Annotated[dict[str, Any] | None, Body()] = None
) -> Json:
    """The body is the tool's arguments. Bytes in the result become base64."""
    return Json({"result": await host.call_tool(plugin, tool, args or {})})
