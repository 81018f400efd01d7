"""What one plugin may use."""

from typing import Self

from pydantic import Field

from plugbay_host.settings.table import Seconds, Table


class Limits(Table):
    memory_mb: int = Field(default=2048, gt=0, description="MiB for a runner and its children together.")
    calls_in_flight: int = Field(
        default=10_000, gt=0, description="Unfinished calls into the plugin, and as many from it."
    )
    capability_rate: float = Field(
        default=200_000, gt=0, description="Calls to the host a second. Further ones wait."
    )
    proactive_per_hour: int = Field(
        default=3600, ge=0, description="Messages an hour that it sends outside any handler."
    )
    log_rate: float = Field(default=500, gt=0, description="Log lines a second, averaged over ten seconds.")
    log_mb: float = Field(default=8, gt=0, description="MiB of its log on disk.")
    nesting: int = Field(default=32, gt=0, description="How deep calls and hooks may cause each other.")
    blocked_warning: Seconds = Field(
        default=2.0, description="How long its event loop may block before its stack is logged."
    )
    blocked_timeout: Seconds = Field(
        default=30.0, description="How long its event loop may block before the runner is replaced."
    )
    handler_timeouts: int = Field(
        default=3, gt=0, description="Timeouts in a row that suspend a blocking hook or event handler."
    )
    handler_suspension: Seconds = Field(default=30.0, description="How long the first suspension lasts.")

    def overridden_by(self, own: Self) -> Self:
        return self.model_copy(update=own.model_dump(exclude_unset=True))
