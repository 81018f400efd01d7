"""`ctx.tool`: the tools that plugins offer."""

from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.errors import PlugbayError
from plugbay_host.routing.tools import HOST_ID, Requester, Tools
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.chats import Chats
from plugbay_sdk.capabilities.tool import ToolCall, ToolGetDefinitions


def provide(capabilities: Capabilities, tools: Tools, chats: Chats) -> None:
    @capabilities.provides(ToolCall)
    async def call_tool(call: ToolCall, caller: Generation) -> dict[str, Any]:
        chat = chats.require(call.stream_id) if call.stream_id else None
        # They would do for a plugin what its manifest does not request.
        if (tool := (await tools.all()).get(call.name)) and tool.plugin_id == HOST_ID:
            raise PlugbayError(f"{call.name} is the agent's own tool. Name a plugin's.")
        result = await tools.run(call.name, call.args or {}, Requester(chat))
        if not result.success:
            raise PlugbayError(result.text)
        return {"content": result.text}

    @capabilities.provides(ToolGetDefinitions)
    async def get_definitions(call: ToolGetDefinitions, caller: Generation) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "definition": {
                    "name": name,
                    "description": tool.description,
                    "parameters_schema": tool.schema,
                },
            }
            for name, tool in (await tools.all()).items()
            if tool.plugin_id != HOST_ID and tool.policy != "forbid"
        ]
