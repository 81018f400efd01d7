"""JSON for anything that a plugin can return, whole or as a stream of lines."""

import base64
import dataclasses
import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio
from fastapi.encoders import jsonable_encoder
from pydantic import BaseModel
from starlette.responses import JSONResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

_BEYOND_JSON: dict[Any, Callable[[Any], Any]] = {
    bytes: lambda data: base64.b64encode(data).decode(),
    float: lambda number: number if math.isfinite(number) else None,
}


FILE_CONTENT = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
# The `openapi_extra` of a route whose body is a file.
FILE_BODY: dict[str, Any] = {"requestBody": {"required": True, "content": FILE_CONTENT}}


class Empty(BaseModel):
    """There is nothing to say but that it is done."""


def _encode(value: Any) -> bytes:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_fields)
    except TypeError, ValueError:  # This way takes anything, and far longer.
        plain = jsonable_encoder(value, custom_encoder=_BEYOND_JSON, sqlalchemy_safe=False)
        text = json.dumps(plain, ensure_ascii=False)
    return text.encode(errors="backslashreplace")


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def lines_of(shape: Any) -> dict[str, Any]:
    """The options of a route that answers with `JsonLines`."""
    return {"response_class": _Lines, "response_model": shape}


class _Lines(JSONResponse):
    media_type = "application/x-ndjson"


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return _encode(content)


class JsonLines(StreamingResponse):
    """Subscribes before it sends the headers, so a client that has them misses nothing after."""

    def __init__(self, subscription: AbstractAsyncContextManager[AsyncIterator[Any]]) -> None:
        super().__init__((), media_type=_Lines.media_type)
        self._subscription = subscription

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._subscription as items, anyio.create_task_group() as tasks:

            async def end_after(ending: Awaitable[object]) -> None:
                await ending
                tasks.cancel_scope.cancel()

            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            tasks.start_soon(end_after, self.listen_for_disconnect(receive))
            tasks.start_soon(end_after, scope["app"].state.closing.wait())
            async for item in items:
                await send({"type": "http.response.body", "body": _encode(item) + b"\n", "more_body": True})
            tasks.cancel_scope.cancel()
        await send({"type": "http.response.body"})
