"""A proactive source. `/subscribe disk` starts it."""

import shutil
from datetime import date

from plugbay_sdk import Field, Plugin, PluginConfigBase, Tool


class Disk(PluginConfigBase):
    warn_at: int = Field(default=90, ge=0, le=100, description="Warn when it is this many percent full.")


class Config(PluginConfigBase):
    disk: Disk = Field(default_factory=Disk)


class DiskWatch(Plugin):
    config_model = Config

    @Tool()
    async def fetch(self) -> list[dict[str, str]]:
        """Give the disk's state, and today's warning until it is acknowledged."""
        usage = shutil.disk_usage(self.ctx.paths.data_dir)
        percent, today = 100 * usage.used // usage.total, date.today().isoformat()
        items = [{"channel": "context", "text": f"The bot's disk is {percent}% full."}]
        if percent >= self.config.disk.warn_at and await self.ctx.store.get("warned") != today:
            items.append({"channel": "alert", "id": today, "text": f"Warning: the disk is {percent}% full."})
        return items

    @Tool()
    async def acknowledge(self, ids: list[str]) -> None:
        """Note that a warning has reached every subscriber."""
        await self.ctx.store.set("warned", max(ids))


def create_plugin() -> DiskWatch:
    return DiskWatch()
