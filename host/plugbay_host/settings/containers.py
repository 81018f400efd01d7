"""The engine that builds and runs container plugins."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from plugbay_host.settings.table import Seconds, Table, Word

# Each stays one `--build-arg=NAME=VALUE`. A name alone would take its value from the host's environment.
BuildArguments = dict[
    Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9_]*$", max_length=100)],
    Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=4096)],
]


class ContainerSettings(Table):
    engine: Word | None = Field(default=None, description="The program. Default: podman, or else docker.")
    location: Literal["local", "remote"] = Field(
        default="local", description="Whether this machine is on the operator's own network, or a server."
    )
    build_args: BuildArguments = Field(default={}, description="These outrank a plugin's `build.args`.")
    build_timeout: Seconds = Field(default=1800.0, description="Time for one build.")
    stop_timeout: NonNegativeInt = Field(default=3, description="Seconds between SIGTERM and SIGKILL.")
    memory_mb: PositiveInt = Field(default=1024, description="The most that one container gets.")
    pids: PositiveInt = Field(default=512, description="The most processes in one container.")
