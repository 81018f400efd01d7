"""Installing in two steps, uninstalling, verifying, and the market."""

from dataclasses import dataclass
from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, model_validator

from plugbay_host.plugins.install.receipts import Difference, Origin, verify
from plugbay_host.plugins.install.sources import Source, parse_source
from plugbay_host.plugins.install.staging import Plan
from plugbay_host.plugins.market import Entry
from plugbay_host.runtime.installer import Installed, Removed
from plugbay_host.web.auditing import Audited
from plugbay_host.web.dependencies import KnownPlugin, RunningHost
from plugbay_host.web.permits import Granted
from plugbay_host.web.responses import FILE_BODY, Empty, Json

router = APIRouter(tags=["install"])


class Wanted(BaseModel, extra="forbid"):
    source: str | None = None
    ref: str | None = None
    upgrade: str | None = None

    @model_validator(mode="after")
    def _names_something(self) -> Wanted:
        if self.source is None and self.upgrade is None:
            raise ValueError('give a "source", the id of a plugin to "upgrade", or both')
        return self


@dataclass(frozen=True, slots=True)
class Verified:
    version: str
    origin: Origin | None
    differences: list[Difference]


@dataclass(frozen=True, slots=True)
class MarketResults:
    source: str
    # Why this is an old copy, if it is one.
    stale: str | None
    # False if only `plugbay install` may fetch these.
    can_install: bool
    plugins: list[Entry]


@router.post("/installs", response_model=Plan)
async def stage(host: RunningHost, entry: Audited, wanted: Wanted) -> Json:
    """Fetch and check a plugin without running it. Answers with the plan."""
    staging = host.installer.staging
    entry.plugin, entry.detail = wanted.upgrade, wanted.source or ""
    if wanted.source is None:
        source = await run_sync(staging.source_of, wanted.upgrade or "", wanted.ref)
    else:
        source = await run_sync(parse_source, wanted.source, wanted.ref)
    plan = await staging.stage(source, upgrading=wanted.upgrade)
    entry.plugin = plan.id
    return Json(plan)


@router.post("/installs/upload", response_model=Plan, openapi_extra=FILE_BODY)
async def stage_upload(
    host: RunningHost,
    entry: Audited,
    request: Request,
    name: Annotated[str, Query(max_length=200)] = "upload.zip",
    upgrade: str | None = None,
) -> Json:
    """The body is a zip. Answers with the plan."""
    source = Source("upload", name, content=await request.body())
    plan = await host.installer.staging.stage(source, upgrading=upgrade)
    entry.plugin, entry.detail = plan.id, name
    return Json(plan)


@router.post("/installs/{token}/commit", response_model=Installed)
async def install(host: RunningHost, entry: Audited, token: str, grant: Granted = ()) -> Json:
    """Answers once the plugin serves, or it is known that it will not."""
    installed = await host.installer.commit(token, grant)
    entry.plugin, entry.detail = installed.id, " ".join([installed.version, *grant])
    return Json(installed)


@router.delete("/installs/{token}", response_model=Empty)
async def discard(host: RunningHost, token: str) -> Json:
    await run_sync(host.installer.staging.discard, token)
    return Json({})


@router.delete("/plugins/{plugin}", response_model=Removed)
async def uninstall(host: RunningHost, entry: Audited, plugin: str, purge: bool = False) -> Json:
    entry.detail = "purge" if purge else ""
    return Json(await host.installer.uninstall(plugin, purge=purge))


@router.get("/plugins/{plugin}/verify", response_model=Verified)
async def verify_plugin(host: RunningHost, plugin: KnownPlugin) -> Json:
    receipt, differences = await run_sync(verify, host.home, plugin, host.fleet[plugin].found.folder)
    return Json(Verified(receipt.version, receipt.origin, differences))


@router.get("/market", response_model=MarketResults)
async def search_market(
    host: RunningHost, q: Annotated[str, Query(max_length=200)] = "", refresh: bool = False
) -> Json:
    index = await host.installer.staging.market.load(refresh=refresh)
    return Json(MarketResults(index.source, index.stale, host.settings.install.allow_remote, index.search(q)))
