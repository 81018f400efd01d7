"""What routes ask for by annotation."""

from typing import Annotated

from fastapi import Depends, Request

from plugbay_host.host import Host


# Both are async so that FastAPI runs them on the host's loop and not in a thread.
async def _running_host(request: Request) -> Host:
    host: Host = request.app.state.host
    return host


RunningHost = Annotated[Host, Depends(_running_host)]


async def _known_plugin(plugin: str, host: RunningHost) -> str:
    return host.fleet[plugin].id


KnownPlugin = Annotated[str, Depends(_known_plugin)]
