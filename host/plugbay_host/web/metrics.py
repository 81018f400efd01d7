"""`/healthz`, and `/metrics` for Prometheus."""

from dataclasses import dataclass

from anyio.to_thread import run_sync
from fastapi import APIRouter
from starlette.responses import Response

from plugbay_host.web.dependencies import RunningHost
from plugbay_host.web.responses import Json
lazy from plugbay_host.web import exposition

router = APIRouter(tags=["monitoring"])


@dataclass(frozen=True, slots=True)
class Health:
    status: str


@router.get("/healthz", response_model=Health, openapi_extra={"security": [{}]})
async def health() -> Json:
    """The host has started and its loop turns. It needs no token, so it says nothing of plugins."""
    return Json(Health("ok"))


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def metrics(host: RunningHost) -> Response:
    # The figures are read on the loop, where they change. Writing them out is the slow part.
    text = await run_sync(exposition.render, exposition.read(host))
    return Response(text, media_type=exposition.CONTENT_TYPE)
