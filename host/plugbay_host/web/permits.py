"""What a plugin may do."""

from typing import Annotated

from fastapi import APIRouter, Query

from plugbay_host.runtime.permits import Approval, Change, Permit
from plugbay_host.web.auditing import Audited
from plugbay_host.web.dependencies import RunningHost
from plugbay_host.web.responses import Json

router = APIRouter(prefix="/plugins/{plugin}", tags=["permissions"])

Granted = Annotated[tuple[str, ...], Query(description="Each privilege that the operator agrees to.")]


@router.get("/permissions", response_model=Permit)
async def show_permissions(host: RunningHost, plugin: str) -> Json:
    """Its grants, what waits for approval, and what this system cannot enforce."""
    return Json(await host.fleet.permits.show(plugin))


@router.post("/allow", response_model=Permit)
async def allow(host: RunningHost, plugin: str, change: Change, entry: Audited) -> Json:
    """Grant or revoke paths and variables, or switch the network. The plugin restarts."""
    entry.detail = str(change)
    return Json(await host.fleet.permits.allow(plugin, change))


@router.post("/approve", response_model=Approval)
async def approve(host: RunningHost, plugin: str, entry: Audited, grant: Granted = ()) -> Json:
    """Grant what a new version asks for, and load it."""
    approval = await host.fleet.permits.approve(plugin, grant)
    entry.detail = ", ".join(approval.approved)
    return Json(approval)
