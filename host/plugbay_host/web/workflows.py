"""Workflows and their runs."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body

from plugbay_host.declarative.workflows import Listed
from plugbay_host.store.runs import Run
from plugbay_host.web.auditing import Audited
from plugbay_host.web.dependencies import KnownPlugin, RunningHost
from plugbay_host.web.responses import Json

router = APIRouter(prefix="/workflows", tags=["workflows"])


@dataclass(frozen=True, slots=True)
class Given:
    message: str = ""
    # The operator's own chat, if none is named.
    chat: str | None = None


@router.get("", response_model=list[Listed])
async def list_workflows(host: RunningHost) -> Json:
    """Every enabled workflow, with its subscribers and its last run."""
    return Json(await host.declarative.workflows.listing())


@router.get("/{plugin}/{workflow}/runs", response_model=list[Run])
async def workflow_runs(host: RunningHost, plugin: KnownPlugin, workflow: str) -> Json:
    """The latest runs, newest first."""
    return Json(await host.declarative.workflows.history(plugin, workflow))


@router.post("/{plugin}/{workflow}/runs", response_model=Run)
async def run_workflow(
    host: RunningHost,
    entry: Audited,
    plugin: KnownPlugin,
    workflow: str,
    given: Annotated[Given | None, Body()] = None,
) -> Json:
    """Run it now. It answers once the run has succeeded or failed."""
    entry.detail, given = workflow, given or Given()
    return Json(await host.declarative.workflows.run(plugin, workflow, given.message, given.chat))
