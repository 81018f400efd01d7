"""One connection to an MCP server, whose tools it keeps as declarations."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

import anyio
import httpx2
from mcp import Client, types
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError

from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.kinds.in_host import Declaration
from plugbay_host.runtime.kinds.mcp_links import Connect, Link
from plugbay_sdk.errors import CallFailed, ErrorCode

MAX_TOOLS: Final = 1000
# What the host adds to a tool's arguments. A server gets only those that it declares.
_CONTEXT: Final = frozenset({"stream_id", "chat_id", "group_id", "user_id", "platform"})
_LIST_PAUSE: Final = 0.25
_LISTEN_PAUSE: Final = 5.0
_GONE: Final = (ConnectionClosedError, SessionNotFoundError)


class McpTools:
    _client: Client

    def __init__(
        self,
        link: Link,
        *,
        on_change: Callable[[], None],
        on_loss: Callable[[str], None],
        patience: float,
        patience_setting: str = "limits.blocked_timeout",
    ) -> None:
        """`on_loss` completes the sentence "The server ...". After `patience` seconds it counts as hung."""
        self._ended = False
        self._link = link
        self._on_change = on_change
        self._on_loss = on_loss
        self._patience, self._patience_setting = patience, patience_setting
        self._tools: dict[str, types.Tool] = {}
        self._why = "was stopped"
        self._connected = self._closing = False
        # Clear while a session is being started or left.
        self._settled = asyncio.Event()
        self._look_again = asyncio.Event()

    async def run(self) -> None:
        """Hold the connection until it is lost or closed. Cancelling ends a server without warning."""
        try:
            async with self._link as connect:
                while not self._closing:
                    await self._hold_session(connect)
        except Exception as error:
            self._why = self._describe(error)
            if self._connected and not self._closing:
                self._ended = True
                self._on_loss(self._why)
        finally:
            self._ended = True
            self._settled.set()

    async def is_connected(self) -> bool:
        await self._settled.wait()
        return not self._ended

    async def ready(self) -> None:
        """Raises a PlugbayError that completes the sentence "The server ..."."""
        if not await self.is_connected():
            raise PlugbayError(self._why)

    def close(self) -> None:
        """Have `run` take its leave."""
        self._closing = True
        self._look_again.set()

    def declarations(self, prefix: str = "") -> list[Declaration]:
        return [
            {
                "type": "TOOL",
                "name": prefix + name,
                "metadata": {
                    "handler_name": name,
                    "description": tool.description or tool.title or name,
                    "parameters_raw": {"properties": {}} | tool.input_schema,
                },
            }
            for name, tool in self._tools.items()
        ]

    async def call(self, name: str, kwargs: dict[str, Any], timeout: float) -> dict[str, Any]:
        """The result as a plugin's tool gives it. One that the server marks as an error has not `success`."""
        if not await self.is_connected() or (tool := self._tools.get(name)) is None:
            raise CallFailed(ErrorCode.E_PLUGIN_ERROR, f"The MCP server no longer offers {name!r}.")
        declared = tool.input_schema.get("properties") or ()
        arguments = {key: value for key, value in kwargs.items() if key not in _CONTEXT or key in declared}
        try:
            return _result(await self._call_tool(name, arguments, timeout))
        except RequestTimeoutError:
            self._look_again.set()
            raise CallFailed(ErrorCode.E_TIMEOUT, "The MCP server did not answer in time.") from None
        except (MCPError, PlugbayError, ValueError, RuntimeError) as error:
            if isinstance(error, _GONE):
                self._look_again.set()
            raise CallFailed(ErrorCode.E_PLUGIN_ERROR, f"The MCP server {self._describe(error)}.") from None

    async def _call_tool(self, name: str, arguments: dict[str, Any], timeout: float) -> types.CallToolResult:
        client = self._client
        with suppress(SessionNotFoundError):
            return await client.call_tool(name, arguments, timeout)
        # Servers forget an idle session. The call has not run, so it is made again in a new one.
        if client is self._client and not self._ended:
            self._settled.clear()
            self._look_again.set()
        await self.ready()
        return await self._client.call_tool(name, arguments, timeout)

    async def _hold_session(self, connect: Connect) -> None:
        async with (
            asyncio.timeout(self._patience if self._connected else None) as starting,
            # Checking a result would run the server's regular expressions in the host.
            Client(
                connect(), message_handler=self._heard, cache=None, validate_tool_results=False
            ) as self._client,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(self._listen)
            self._take(await self._list())
            starting.reschedule(None)
            self._connected = True
            self._settled.set()
            try:
                with suppress(SessionNotFoundError):
                    await self._follow()
            finally:
                self._settled.clear()
            if not self._closing:
                await asyncio.sleep(_LIST_PAUSE)  # For other calls to hear that the session is gone.
            tasks.cancel_scope.cancel()

    async def _follow(self) -> None:
        """Listing again also shows whether a server that let a call time out still answers."""
        while await self._look_again.wait() and self._settled.is_set() and not self._closing:
            self._look_again.clear()
            async with asyncio.timeout(self._patience):
                self._take(await self._list())
            await asyncio.sleep(_LIST_PAUSE)

    def _take(self, listed: dict[str, types.Tool]) -> None:
        before, self._tools = self._tools, listed
        if self._connected and listed != before:
            self._on_change()

    def _describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            ours = error.subgroup(PlugbayError)
            error = (ours or error).exceptions[0]
        if isinstance(error, PlugbayError):
            return str(error)
        if isinstance(error, TimeoutError):
            return f"did not answer for {self._patience:g} s ({self._patience_setting})"
        if isinstance(error, (*_GONE, httpx2.TransportError)):
            return f"is out of reach ({error.__cause__ or error})"
        return f"failed: {(str(error) or type(error).__name__)[:2000].rstrip('.')}"

    async def _list(self) -> dict[str, types.Tool]:
        tools: dict[str, types.Tool] = {}
        if self._client.server_capabilities.tools is None:
            return tools
        cursor = None
        for _ in range(MAX_TOOLS):
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if len(tools) > MAX_TOOLS:
                break
            if (cursor := page.next_cursor) is None:
                return tools
        raise PlugbayError(f"lists more than {MAX_TOOLS:,} tools, or pages of them")

    async def _heard(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._look_again.set()

    async def _listen(self) -> None:
        """Since the protocol of 2026-07-28, changes come only to those who ask for them."""
        offered = self._client.server_capabilities.tools
        with suppress(ListenNotSupportedError, MCPError):
            while offered and offered.list_changed:
                with suppress(SubscriptionLost):
                    async with self._client.listen(tools_list_changed=True) as changes:
                        self._look_again.set()  # For what changed before.
                        async for _ in changes:
                            self._look_again.set()
                await asyncio.sleep(_LISTEN_PAUSE)


def _result(result: types.CallToolResult) -> dict[str, Any]:
    texts: list[str] = []
    items: list[dict[str, Any]] = []
    for block in result.content:
        match block.resource if isinstance(block, types.EmbeddedResource) else block:
            case types.TextContent(text=text) | types.TextResourceContents(text=text):
                texts.append(text)
            case types.ImageContent() | types.AudioContent() as media:
                items.append({"content_type": media.type, "mime_type": media.mime_type, "data": media.data})
            case types.BlobResourceContents(uri=uri, mime_type=mime_type, blob=data):
                kind = "image" if (mime_type or "").startswith("image/") else "resource"
                items.append({"content_type": kind, "mime_type": mime_type, "data": data, "uri": uri})
            case types.ResourceLink(name=name, uri=uri):
                texts.append(f"{name}: {uri}")
    structured = result.structured_content
    answer = {"success": not result.is_error, "content": "\n".join(texts) or structured or ""}
    named = (result.meta or {}).get("artifacts")
    files = [each for each in named if isinstance(each, str)] if isinstance(named, list) else []
    if files and texts:  # A model reads only the content.
        answer["content"] = "\n".join([*texts, f"Artifacts: {', '.join(files)}"])
    extras = {"content_items": items or None, "structured_content": structured, "artifacts": files or None}
    return answer | {key: value for key, value in extras.items() if value is not None}
