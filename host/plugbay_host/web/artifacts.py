"""The files that a plugin has left for the operator."""

from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Response

from plugbay_host.services.artifacts import Listing
from plugbay_host.web.auditing import Audited
from plugbay_host.web.dependencies import KnownPlugin, RunningHost
from plugbay_host.web.responses import FILE_CONTENT, Empty, Json

router = APIRouter(prefix="/plugins/{plugin}/artifacts", tags=["artifacts"])


class _Download(Response):
    media_type = "application/octet-stream"


@router.get("", response_model=Listing)
async def list_artifacts(host: RunningHost, plugin: KnownPlugin) -> Json:
    """Whether or not the plugin is running."""
    return Json(await host.surface.artifacts.listing(plugin))


@router.get("/{path:path}", response_class=Response, responses={200: {"content": FILE_CONTENT}})
async def download_artifact(host: RunningHost, plugin: KnownPlugin, path: str) -> Response:
    """Always as an attachment of no particular type, so that no browser opens it here."""
    try:
        content = await host.surface.artifacts.read(plugin, path)
    except FileNotFoundError:
        raise _missing(plugin, path) from None
    name = quote(path.rpartition("/")[2], safe="")
    return _Download(content, headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"})


@router.delete("/{path:path}", response_model=Empty)
async def delete_artifact(host: RunningHost, entry: Audited, plugin: KnownPlugin, path: str) -> Json:
    entry.detail = path
    if not await host.surface.artifacts.delete(plugin, path):
        raise _missing(plugin, path)
    return Json({})


def _missing(plugin: str, path: str) -> HTTPException:
    return HTTPException(404, f"{plugin} has no artifact {path!r}.")
