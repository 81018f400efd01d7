"""What an operator is told about a plugin."""

from dataclasses import dataclass
from enum import StrEnum


class State(StrEnum):
    STARTING = "starting"
    SERVING = "serving"
    FAILED = "failed"
    DISABLED = "disabled"
    # Sound in itself, but a plugin that it needs is switched off.
    INACTIVE = "inactive"
    STOPPED = "stopped"


@dataclass(frozen=True, slots=True)
class PluginStatus:
    state: State
    generation: int | None
    pid: int | None
    # Why it is not running; or, while it serves, why the newest source or config is not in force.
    error: str | None
    version: str | None
    folder: str
    restarts: int
    last_crash: str | None
    warnings: list[str]
    # The step under way, while its packages are being installed.
    progress: str | None = None
