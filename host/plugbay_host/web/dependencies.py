"""What routes ask for by annotation."""

from typing import Annotated

from fastapi import Depends, Request

from plugbay_host.host import Host
from plugbay_host.web.credentials import Caller, Credentials


# These are async so that FastAPI runs them on the host's loop and not in a thread.
async def _running_host(request: Request) -> Host:
    host: Host = request.app.state.host
    return host


RunningHost = Annotated[Host, Depends(_running_host)]


async def _known_plugin(plugin: str, host: RunningHost) -> str:
    return host.fleet[plugin].id


KnownPlugin = Annotated[str, Depends(_known_plugin)]


async def _own_credentials(request: Request) -> Credentials:
    credentials: Credentials = request.app.state.credentials
    return credentials


OwnCredentials = Annotated[Credentials, Depends(_own_credentials)]


async def _known_caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


KnownCaller = Annotated[Caller, Depends(_known_caller)]
