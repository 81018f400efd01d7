"""State that stays exact across swaps, crashes and restarts, in the plugin's own store."""

from plugbay_sdk import Command, Plugin, Tool
from plugbay_sdk.shapes import CommandResult


class Counter(Plugin):
    @Tool()
    async def increment(self, by: int = 1) -> int:
        """Add to the counter and return it."""
        return await self.ctx.store.increment("count", by)

    @Command("count", pattern=r"^/count\b")
    async def count_aloud(self, stream_id: str) -> CommandResult:
        """Count one higher."""
        await self.ctx.send.text(f"Count: {await self.increment()}", stream_id)
        return True, "counted", True


def create_plugin() -> Counter:
    return Counter()
