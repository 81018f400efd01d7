"""The smallest plugin: one file and no manifest, so its id is the folder's name."""

from plugbay_sdk import Command, Plugin, Tool
from plugbay_sdk.shapes import CommandResult, ToolResult


class Hello(Plugin):
    @Command("hello", pattern=r"^/hello\b")
    async def hello(self, stream_id: str) -> CommandResult:
        """Say hello."""
        await self.ctx.send.text("Hello!", stream_id)
        # It worked; a note for the log; the message is dealt with and goes no further.
        return True, "Hello!", True

    @Tool()
    async def greet(self, stream_id: str, greeting: str = "你好！") -> ToolResult:
        """Greet the people in this chat.

        Args:
            greeting: What to say.
        """
        return {"success": bool(await self.ctx.send.text(greeting, stream_id))}


def create_plugin() -> Hello:
    return Hello()
