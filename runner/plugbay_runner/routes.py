"""Between a route's handler and the wire, on which a request and a response are maps."""

from collections.abc import Awaitable
from typing import Any

from plugbay_sdk.signatures import Keywords
from plugbay_sdk.web import HttpError, Request, Response


def route_arguments(takes: Keywords, given: dict[str, Any]) -> dict[str, Any]:
    """A handler names what it wants: `request`, and any of its path's parameters."""
    offered = {**given["params"], "request": Request(**given)}
    return {key: value for key, value in offered.items() if takes.takes_any or key in takes.named}


async def route_answer(call: Awaitable[Any]) -> dict[str, Any]:
    try:
        value = await call
    except HttpError as error:
        value = error.response
    if not isinstance(value, Response):
        value = Response(value, 204 if value is None else 200)
    return value.on_the_wire()
