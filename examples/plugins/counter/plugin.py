"""State that stays exact across swaps, with no locking.

Plugbay holds new calls, lets running ones finish, and runs the old version's `on_unload` before the new
one's `on_load`. A crash skips `on_unload`, so save as you go whatever you cannot afford to lose.
"""

from pathlib import Path
from typing import Any

from plugbay_sdk import Command, Plugin, Tool


class Counter(Plugin):
    count = 0

    @property
    def file(self) -> Path:
        return self.ctx.paths.data_dir / "count.txt"

    async def on_load(self) -> None:
        if self.file.exists():
            self.count = int(self.file.read_text())

    async def on_unload(self) -> None:
        draft = self.file.with_suffix(".new")
        draft.write_text(str(self.count))
        draft.replace(self.file)

    async def on_config_update(self, scope: str, config_data: dict[str, Any], version: str) -> None:
        pass

    @Tool("increment", description="Add one to the counter and return it")
    async def increment(self, **_: Any) -> int:
        self.count += 1
        return self.count

    @Command("count", description="Count one higher", pattern=r"^/count\b")
    async def count_aloud(self, stream_id: str, **_: Any) -> tuple[bool, str, bool]:
        await self.ctx.send.text(f"Count: {await self.increment()}", stream_id)
        return True, "counted", True


def create_plugin() -> Counter:
    return Counter()
