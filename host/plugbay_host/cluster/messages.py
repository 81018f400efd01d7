"""The messages of a link that have more than one field."""

from typing import Annotated

from pydantic import BaseModel, Field

from plugbay_host.settings.cluster import Name
from plugbay_host.store.grants import Grants

_Token = Annotated[str, Field(max_length=64)]
_Path = Annotated[str, Field(max_length=4096)]


class Join(BaseModel):
    """A worker sends it only while it has no runner."""

    version: _Token
    # Random: one for the worker's process, and one for its home.
    process: _Token
    disk: _Token
    # Counts that process's sessions.
    attempt: int
    labels: list[Name] = Field(max_length=100)
    # The worker's clock, which the host gives back. The lease runs from then.
    stamp: float


class Order(BaseModel):
    plugin_id: str
    # The SHA-256 of each file in the plugin's folder, and whether it is a program.
    files: dict[str, tuple[str, bool]]
    # Those that must be exactly as on the host. The plugin may have changed the others.
    code: list[str]
    grants: Grants
    memory_mb: int


class Started(BaseModel):
    pid: int
    # As in the runner's `load` request.
    folder: _Path
    data_dir: _Path
    temp_dir: _Path
    packages: _Path | None
    warnings: list[str] = Field(max_length=10)


class Usage(BaseModel, allow_inf_nan=False):
    memory: int = Field(default=0, ge=0)
    cpu_seconds: float = Field(default=0.0, ge=0)
    cpu_percent: float = Field(default=0.0, ge=0)
