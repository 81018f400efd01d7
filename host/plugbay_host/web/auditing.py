"""Every request that may change something is audited, under its route's name, unless it is listed here."""

from collections.abc import AsyncIterator
from typing import Annotated, Final

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from plugbay_host.audit import Actor, AuditEntry
from plugbay_host.errors import PlugbayError
from plugbay_host.operations.config_editor import ConfigRefused
from plugbay_host.web.dependencies import RunningHost
from plugbay_host.web.errors import code_of

# A chat command and the bridge audit themselves, and the others change nothing.
UNAUDITED: Final = {"say", "call_bridge", "check_config", "open_frame", "close_frame", "parse_markdown"}


async def _audited(request: Request, host: RunningHost) -> AsyncIterator[AuditEntry]:
    action, caller = request.scope["route"].name, getattr(request.state, "caller", None)
    actor: Actor = caller.actor if caller else Actor("console", "")
    entry = AuditEntry(*actor, action, request.path_params.get("plugin"))
    wanted = request.method not in ("GET", "HEAD") and action not in UNAUDITED
    try:
        yield entry
    except RequestValidationError, HTTPException:
        wanted = False  # It never reached the host.
        raise
    except BaseException as error:
        # A plugin's own words may quote the arguments or the config that it was given.
        is_ours = isinstance(error, PlugbayError) and not isinstance(error, ConfigRefused)
        entry.error = str(error) if is_ours else code_of(error)
        raise
    finally:
        if wanted:
            host.operations.audit.record(entry)


# Recorded before the answer is sent. A route that asks for the entry may fill in `plugin` and `detail`.
AUDIT: Final = Depends(_audited, scope="function")
Audited = Annotated[AuditEntry, AUDIT]
