"""Installing in two steps, uninstalling, verifying, and the market."""

from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, model_validator

from plugbay_host.plugins.install.receipts import verify
from plugbay_host.plugins.install.sources import Source, parse_source
from plugbay_host.web.dependencies import KnownPlugin, RunningHost
from plugbay_host.web.responses import Json

router = APIRouter(tags=["install"])


class Wanted(BaseModel, extra="forbid"):
    source: str | None = None
    ref: str | None = None
    upgrade: str | None = None

    @model_validator(mode="after")
    def _names_something(self) -> "Wanted":
        if self.source is None and self.upgrade is None:
            raise ValueError('give a "source", the id of a plugin to "upgrade", or both')
        return self


@router.post("/installs")
async def stage(host: RunningHost, wanted: Wanted) -> Json:
    """Fetch and check a plugin without running it. Answers with the plan."""
    staging = host.installer.staging
    if wanted.source is None:
        source = await run_sync(staging.source_of, wanted.upgrade or "", wanted.ref)
    else:
        source = await run_sync(parse_source, wanted.source, wanted.ref)
    return Json(await staging.stage(source, upgrading=wanted.upgrade))


@router.post("/installs/upload")
async def stage_upload(
    host: RunningHost,
    request: Request,
    name: Annotated[str, Query(max_length=200)] = "upload.zip",
    upgrade: str | None = None,
) -> Json:
    """The body is a zip. Answers with the plan."""
    source = Source("upload", name, content=await request.body())
    return Json(await host.installer.staging.stage(source, upgrading=upgrade))


@router.post("/installs/{token}/commit")
async def commit(host: RunningHost, token: str) -> Json:
    """Answers once the plugin serves, or it is known that it will not."""
    return Json(await host.installer.commit(token))


@router.delete("/installs/{token}")
async def discard(host: RunningHost, token: str) -> Json:
    await run_sync(host.installer.staging.discard, token)
    return Json({})


@router.delete("/plugins/{plugin}")
async def uninstall(host: RunningHost, plugin: str, purge: bool = False) -> Json:
    return Json(await host.installer.uninstall(plugin, purge=purge))


@router.get("/plugins/{plugin}/verify")
async def verify_plugin(host: RunningHost, plugin: KnownPlugin) -> Json:
    receipt, differences = await run_sync(verify, host.home, plugin, host.fleet[plugin].found.folder)
    return Json({"version": receipt.version, "origin": receipt.origin, "differences": differences})


@router.get("/market")
async def search_market(
    host: RunningHost, q: Annotated[str, Query(max_length=200)] = "", refresh: bool = False
) -> Json:
    index = await host.installer.staging.market.load(refresh=refresh)
    return Json({"source": index.source, "stale": index.stale, "plugins": index.search(q)})
