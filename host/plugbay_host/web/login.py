"""Logging in to the console, and the named tokens for metrics and MCP."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Request
from pydantic import BaseModel, Field

from plugbay_host.audit import Via
from plugbay_host.web.auditing import Audited
from plugbay_host.web.credentials import NamedToken, Scope
from plugbay_host.web.dependencies import KnownCaller, OwnCredentials
from plugbay_host.web.guard import bearer
from plugbay_host.web.responses import Empty, Json
from plugbay_host.web.tickets import Issued

router = APIRouter(tags=["login"])


@dataclass(frozen=True, slots=True)
class LoginLink:
    link: str


@dataclass(frozen=True, slots=True)
class Session:
    via: Via
    name: str


class NewToken(BaseModel, extra="forbid"):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,39}$")
    scope: Scope


@router.post("/login", response_model=Issued, openapi_extra={"security": [{}]})
async def log_in(credentials: OwnCredentials, entry: Audited, code: Annotated[str, Body(embed=True)]) -> Json:
    """Exchange the code of a login link for a session's token. A code works once."""
    session = credentials.log_in(code)
    caller = session and credentials.identify(session.token, is_command=False)
    if not caller:
        raise HTTPException(
            401, "This link was used already or has expired. `plugbay login` prints a new one."
        )
    entry.actor = caller.actor.name
    return Json(session)


@router.post("/login-links", response_model=LoginLink)
async def make_login_link(credentials: OwnCredentials, caller: KnownCaller, request: Request) -> Json:
    if caller.actor.via == "console":  # Or a session could renew itself for ever.
        raise HTTPException(403, "A session cannot make a login link. Run `plugbay login`.")
    return Json(LoginLink(credentials.login_link(f"http://{request.headers['host']}")))


@router.get("/session", response_model=Session)
async def show_session(caller: KnownCaller) -> Json:
    """Who the audit log takes this token for."""
    return Json(Session(*caller.actor))


@router.delete("/session", response_model=Empty)
async def log_out(credentials: OwnCredentials, request: Request) -> Json:
    credentials.log_out(bearer(request.headers))
    return Json({})


@router.get("/tokens", response_model=list[NamedToken])
async def list_tokens(credentials: OwnCredentials) -> Json:
    return Json(credentials.named())


@router.post("/tokens", response_model=Issued)
async def add_token(credentials: OwnCredentials, entry: Audited, wanted: NewToken) -> Json:
    """A token that outlasts restarts, and opens only `/metrics` or only `/mcp`."""
    entry.detail = f"{wanted.name} ({wanted.scope})"
    return Json(credentials.add(wanted.name, wanted.scope))


@router.delete("/tokens/{name}", response_model=Empty)
async def remove_token(credentials: OwnCredentials, entry: Audited, name: str) -> Json:
    entry.detail = name
    credentials.remove(name)
    return Json({})
