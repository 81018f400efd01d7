"""Rules for single plugins."""

from pydantic import Field

from plugbay_host.settings.agent import ToolRule
from plugbay_host.settings.cluster import Name
from plugbay_host.settings.limits import Limits
from plugbay_host.settings.table import Account, Table


class CommandSettings(Table):
    enabled: bool = Field(default=True, description="Whether the command answers at all.")
    users: list[Account] = Field(default=[], description="Who else may use it, if it is for operators.")
    chats: list[str] = Field(default=[], description="Chats in which anyone may use it.")


class PluginSettings(Table):
    keyed_by_id = True

    manager: bool = Field(default=False, description="Let it reload, enable and disable other plugins.")
    debug_port: int | None = Field(
        default=None, ge=1, le=65535, description="Wait here for debugpy's client before each `on_load`."
    )
    events: bool = Field(default=True, description="Run its event handlers.")
    allow_groups: list[str] = Field(default=[], description="If set, its gateways accept only these groups.")
    deny_groups: list[str] = Field(default=[], description="Groups that its gateways refuse.")
    allow_users: list[str] = Field(default=[], description="If set, the only users accepted in private.")
    deny_users: list[str] = Field(default=[], description="Users that its gateways refuse.")
    worker: Name | None = Field(default=None, description="Run it on a worker with this label or name.")
    stateless: bool | None = Field(default=None, description="Overrides `stateless` in its manifest.")
    replicas: int = Field(default=1, ge=1, le=64, description="Runners that share its calls, if stateless.")
    limits: Limits = Field(default=Limits(), description="Limits that differ for this plugin.")
    tools: dict[str, ToolRule] = Field(default={}, description="Rules for its tools, by name or `*`.")
    commands: dict[str, CommandSettings] = Field(default={}, description="Rules for its commands, by name.")
