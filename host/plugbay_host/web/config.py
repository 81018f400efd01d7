"""A plugin's config as a form."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from plugbay_host.operations.config_editor import ConfigView, changed_keys
from plugbay_host.web.auditing import Audited
from plugbay_host.web.dependencies import KnownPlugin, RunningHost
from plugbay_host.web.responses import Json

router = APIRouter(prefix="/plugins/{plugin}/config", tags=["config"])


class ConfigChange(BaseModel, extra="forbid"):
    values: dict[str, Any] = Field(description="A JSON merge patch: tables merge, null removes a key.")
    revision: str | None = Field(default=None, description="Refuse the change if the file is no longer this.")


@router.get("", response_model=ConfigView)
async def read_config(host: RunningHost, plugin: KnownPlugin) -> Json:
    """The form and the file's values. Each secret that is set comes as `{"$secret": path}`."""
    return Json(await host.operations.config.view(plugin))


@router.patch("", response_model=ConfigView)
async def change_config(host: RunningHost, entry: Audited, plugin: KnownPlugin, change: ConfigChange) -> Json:
    """Save the change if the plugin accepts it. If not, `details.fields` of the error says why."""
    entry.detail = ", ".join(changed_keys(change.values))
    return Json(await host.operations.config.change(plugin, change.values, change.revision))


@router.post("/check", response_model=ConfigView)
async def check_config(host: RunningHost, plugin: KnownPlugin, change: ConfigChange) -> Json:
    """Answers as PATCH would, and saves nothing."""
    return Json(await host.operations.config.change(plugin, change.values, change.revision, save=False))


@router.post("/set-aside", response_model=ConfigView)
async def set_config_aside(host: RunningHost, plugin: KnownPlugin) -> Json:
    """Rename a file that cannot be read, so that the plugin starts from its defaults."""
    return Json(await host.operations.config.set_aside(plugin))
