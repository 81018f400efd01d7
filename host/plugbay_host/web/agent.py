"""Hook points, and the tool calls that wait for an operator."""

from typing import Annotated

from fastapi import APIRouter, Body

from plugbay_host.web.dependencies import RunningHost
from plugbay_host.web.responses import Json

router = APIRouter(tags=["agent"])


@router.get("/hooks")
async def hooks(host: RunningHost) -> Json:
    """Every hook point, with its payload and subscribers."""
    return Json(host.hook_points())


@router.get("/confirmations")
async def confirmations(host: RunningHost) -> Json:
    """The tool calls that wait for an operator, oldest first."""
    return Json(host.tools.confirmations.waiting())


@router.post("/confirmations/{confirmation}")
async def answer(
    host: RunningHost, confirmation: str, allow: Annotated[bool, Body(embed=True, strict=True)]
) -> Json:
    """Let a waiting call run, or decline it."""
    return Json(host.tools.confirmations.answer(confirmation, allow))
