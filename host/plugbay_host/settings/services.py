"""Limits of the back ends behind `ctx.db`, `ctx.emoji`, `ctx.knowledge`, `ctx.message` and `ctx.render`."""

from pydantic import Field, IPvAnyNetwork, PositiveInt

from plugbay_host.settings.table import Seconds, Table


class DbSettings(Table):
    max_mib: PositiveInt = Field(default=1024, description="Disk space for each plugin's tables.")


class EmojiSettings(Table):
    max_count: PositiveInt = Field(default=500, description="How many stickers are kept.")
    replace_when_full: bool = Field(default=False, description="Make room by dropping the least used one.")


class HistorySettings(Table):
    keep_days: float = Field(default=0, ge=0, description="Delete older messages and media; 0 keeps all.")


class KnowledgeSettings(Table):
    max_mib: PositiveInt = Field(default=4096, description="Disk space for documents and memories.")
    min_similarity: float = Field(
        default=0.45, ge=0, le=1, description="How close in meaning a passage without a shared word must be."
    )


class NetworkSettings(Table):
    allow_private: list[IPvAnyNetwork] = Field(
        default=[], description="Private networks that the host may fetch from for a plugin."
    )


class RenderSettings(Table):
    chromium: str = Field(default="", description="The browser's path; by default it is found on PATH.")
    sandbox: bool = Field(default=True, description="Use Chromium's own sandbox, which root cannot.")
    max_pages: PositiveInt = Field(default=4, description="Pages at once; one plugin gets half of them.")
    max_megapixels: PositiveInt = Field(default=64, description="The size of the largest picture.")
    timeout: Seconds = Field(default=60.0, description="Time for one picture, all steps together.")
    idle_timeout: Seconds = Field(default=300.0, description="Close the browser after this long unused.")
