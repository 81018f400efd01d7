"""`ctx.tool`: the tools that plugins offer."""

from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.routing.tools import HOST_ID, Tools
from plugbay_host.runtime.generation import Generation
from plugbay_sdk.capabilities.tool import ToolGetDefinitions


def provide(capabilities: Capabilities, tools: Tools) -> None:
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
