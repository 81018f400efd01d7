"""What an operator is told about a plugin."""

from dataclasses import dataclass, field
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
    # The worker of each of its runners, if it is not on the host. `pid` is then None.
    workers: list[str] = field(default_factory=list)
    # Of its runners and their children, as last sampled. 100% is one core.
    memory_bytes: int | None = None
    cpu_percent: float | None = None
    # These count from the start of the host, across generations. Calls are those into the plugin.
    cpu_seconds: float = 0.0
    calls: int = 0
    errors: int = 0
    latency_p50_ms: float | None = None
    latency_p99_ms: float | None = None
