"""The host's tools for an outside agent, over MCP's streamable HTTP."""

import base64
import logging
from collections.abc import Iterator
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.types import Receive, Scope, Send

from plugbay_host.audit import Actor
from plugbay_host.host import Host
from plugbay_host.routing.tools import HOST_ID, MAX_NAME, Requester, Tool
from plugbay_host.web.credentials import Caller
from plugbay_host.web.guard import MAX_BODY_BYTES

# It reports the start and the end of every request.
logging.getLogger("mcp").setLevel(logging.WARNING)


class McpTools:
    """Serves one request. There are no sessions, so a client goes on across a restart."""

    def __init__(self, host: Host, caller: Caller) -> None:
        self._host = host
        self._actor = Actor("mcp", caller.actor.name)
        self._requester = Requester(user_id=f"mcp:{caller.actor.name}", is_operator=caller.scope is None)

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        server: Server[Any] = Server(
            "plugbay", version=scope["app"].state.version, on_list_tools=self._list, on_call_tool=self._call
        )
        manager = StreamableHTTPSessionManager(
            server,
            json_response=True,
            # A client cancels a call by hanging up.
            json_cancel_on_disconnect=True,
            stateless=True,
            max_request_body_size=MAX_BODY_BYTES,
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def _offered(self) -> dict[str, Tool]:
        """Not the host's built-in tools, which reach into the memory of every chat."""
        tools = await self._host.tools.offered(self._requester)
        return {tool.name: tool for tool in tools if tool.plugin_id != HOST_ID}

    async def _list(self, _context: object, _page: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name, description=tool.description, input_schema=tool.schema | {"type": "object"}
                )
                for name, tool in (await self._offered()).items()
            ]
        )

    async def _call(self, _context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if (tool := (await self._offered()).get(call.name)) is None:
            raise MCPError(
                types.INVALID_PARAMS, f"There is no tool {call.name[:MAX_NAME]!r} that you may use."
            )
        audit = self._host.operations.audit
        with audit.recording(self._actor, "call_tool", tool.plugin_id, tool.declared_name) as entry:
            entry.error = "The call did not succeed."  # Also if it is cancelled.
            result = await self._host.tools.run_open(tool, call.arguments or {}, self._requester)
            if result.success:
                entry.error = None
        self._host.models.record_tool_call(tool.name, success=result.success)
        content = [types.TextContent(text=result.text), *_media(result.items)]
        return types.CallToolResult(content=content, is_error=not result.success)


def _media(items: list[dict[str, Any]]) -> Iterator[types.ContentBlock]:
    for item in items:
        kind, data = item.get("content_type") or item.get("type"), item.get("data") or item.get("base64")
        data = base64.b64encode(data).decode() if isinstance(data, bytes) else data
        if kind == "image" and isinstance(data, str):
            yield types.ImageContent(data=data, mime_type=str(item.get("mime_type") or "image/png"))
        elif kind == "audio" and isinstance(data, str):
            yield types.AudioContent(data=data, mime_type=str(item.get("mime_type") or "audio/wav"))
