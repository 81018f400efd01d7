"""Processes and deadlines."""

from typing import Literal

from pydantic import Field

from plugbay_host.settings.table import Seconds, Table


class RuntimeSettings(Table):
    launcher: Literal["fork", "spawn"] = Field(
        default="fork", description="Fork runners from a warm process, or start a new interpreter for each."
    )
    load_timeout: Seconds = Field(default=30.0, description="Time for a plugin to load.")
    swap_timeout: Seconds = Field(default=20.0, description="Time for a new version to take over.")
    unload_timeout: Seconds = Field(default=10.0, description="Time for `on_unload`.")
    drain_patience: Seconds = Field(
        default=1.0, description="How long a handover first holds new calls while running ones finish."
    )
    probation: float = Field(
        default=30.0, ge=0, description="A new version that crashes this soon gives way to the one before."
    )
    call_timeout: Seconds = Field(default=60.0, description="Default time for a tool, command, API or send.")
    capability_timeout: Seconds = Field(default=30.0, description="Time for a plugin's call to the host.")
    gateway_wait: float = Field(
        default=15.0, ge=0, description="How long a send waits for a gateway that is reconnecting."
    )
