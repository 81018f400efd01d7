"""Hands requests to plugins' `@Route` handlers."""

from typing import get_args

from fastapi import APIRouter, HTTPException, Request, Response

from plugbay_host.audit import AuditEntry
from plugbay_host.routing.routes import Asked, Method, Unrouted
from plugbay_host.web.credentials import Caller
from plugbay_host.web.dependencies import RunningHost

router = APIRouter(include_in_schema=False)


@router.api_route("/plugins/{plugin}/routes/{path:path}", methods=["HEAD", *get_args(Method)])
async def call_route(request: Request, host: RunningHost, plugin: str, path: str) -> Response:
    """The guard lets strangers come this far, since only the plugin's routes know which are public."""
    caller: Caller | None = getattr(request.state, "caller", None)
    body = await request.body()
    asked = Asked(request.method, f"/{path}", request.query_params, request.headers, body, caller is not None)
    # Strangers are not audited: they could push everything else out of the log.
    if caller and request.method not in ("GET", "HEAD"):
        entry = AuditEntry(*caller.actor, "call_route", plugin, f"{asked.method} {asked.path}")
        host.operations.audit.record(entry)
    try:
        answer = await host.surface.routes.answer(plugin, asked)
    except Unrouted as refusal:
        raise HTTPException(refusal.status, str(refusal), refusal.headers) from None
    return Response(answer.body, answer.status, answer.headers)
