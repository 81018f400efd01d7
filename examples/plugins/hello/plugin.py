"""The smallest plugin: one file and no manifest, so its id is the folder's name."""

from typing import Any

from plugbay_sdk import Command, Plugin, Tool
from plugbay_sdk.types import ToolParameterInfo, ToolParamType


class Hello(Plugin):
    async def on_load(self) -> None:
        pass

    async def on_unload(self) -> None:
        pass

    async def on_config_update(self, scope: str, config_data: dict[str, Any], version: str) -> None:
        pass

    @Command("hello", description="Say hello", pattern=r"^/hello\b")
    async def hello(self, stream_id: str, **_: Any) -> tuple[bool, str, bool]:
        await self.ctx.send.text("Hello!", stream_id)
        # It worked; a note for the log; the message is dealt with and goes no further.
        return True, "Hello!", True

    @Tool(
        "greet",
        description="Greet the people in a chat",
        parameters=[
            ToolParameterInfo(name="stream_id", param_type=ToolParamType.STRING, description="The chat")
        ],
    )
    async def greet(self, stream_id: str, **_: Any) -> dict[str, Any]:
        return {"success": await self.ctx.send.text("你好！", stream_id)}


def create_plugin() -> Hello:
    return Hello()
