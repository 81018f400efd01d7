"""Pictures for a plugin to claim with `ctx.webui.claim_upload`."""

from fastapi import APIRouter, Request

from plugbay_host.services.uploads import Upload
from plugbay_host.web.dependencies import KnownPlugin, RunningHost
from plugbay_host.web.responses import FILE_BODY, Json

router = APIRouter(tags=["plugins"])


@router.post("/plugins/{plugin}/uploads", response_model=Upload, openapi_extra=FILE_BODY)
async def upload(host: RunningHost, plugin_id: KnownPlugin, request: Request) -> Json:
    """The body is the bytes of a PNG, JPEG, GIF or WebP file."""
    return Json(await host.back_ends.uploads.put(plugin_id, await request.body()))
