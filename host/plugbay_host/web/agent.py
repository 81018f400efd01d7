"""Hook points, and the tool calls that wait for an operator."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body

from plugbay_host.routing.confirmations import Confirmation
from plugbay_host.routing.hook_points import HookPoint
from plugbay_host.web.auditing import Audited
from plugbay_host.web.dependencies import RunningHost
from plugbay_host.web.responses import Json

router = APIRouter(tags=["agent"])


@dataclass(frozen=True, slots=True)
class Subscriber:
    plugin: str
    handler: str
    mode: str


@dataclass(frozen=True, slots=True, kw_only=True)
class SubscribedPoint(HookPoint):
    subscribers: list[Subscriber]


@router.get("/hooks", response_model=list[SubscribedPoint])
async def hooks(host: RunningHost) -> Json:
    """Every hook point, with its payload and subscribers."""
    return Json(host.hook_points())


@router.get("/confirmations", response_model=list[Confirmation])
async def confirmations(host: RunningHost) -> Json:
    """The tool calls that wait for an operator, oldest first."""
    return Json(host.tools.confirmations.waiting())


@router.post("/confirmations/{confirmation}", response_model=Confirmation)
async def confirm(
    host: RunningHost,
    entry: Audited,
    confirmation: str,
    allow: Annotated[bool, Body(embed=True, strict=True)],
) -> Json:
    """Let a waiting call run, or decline it."""
    asked = host.tools.confirmations.answer(confirmation, allow)
    entry.plugin, entry.detail = asked.plugin_id, f"{asked.tool}: {'allowed' if allow else 'declined'}"
    return Json(asked)
