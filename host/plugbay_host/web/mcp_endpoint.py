"""`/mcp`. The library takes half a second to import, so that waits for the first client."""

from importlib import import_module
from typing import Any

from anyio.to_thread import run_sync
from starlette.types import Receive, Scope, Send


class McpEndpoint:
    def __init__(self) -> None:
        self._module: Any = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._module is None:
            self._module = await run_sync(import_module, "plugbay_host.web.mcp_tools")
        tools = self._module.McpTools(scope["app"].state.host, scope["state"]["caller"])
        await tools.serve(scope, receive, send)
