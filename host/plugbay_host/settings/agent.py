"""The agent, and the rules for the tools that it may run."""

from typing import Literal

from pydantic import Field

from plugbay_host.settings.table import Seconds, Table

Policy = Literal["allow", "ask", "forbid"]
Visibility = Literal["visible", "deferred", "hidden"]


class AgentSettings(Table):
    enabled: bool = Field(default=True, description="Whether the agent answers what no command takes.")
    instructions: str = Field(default="", description="Added to its system prompt.")
    talk_value: float = Field(
        default=1.0, ge=0, le=1, description="The share of other group messages that give it a turn."
    )
    max_steps: int = Field(default=8, ge=1, description="Planning requests in one turn.")
    max_chats: int = Field(default=256, ge=1, description="Chats whose context stays in memory.")
    max_turns: int = Field(default=8, ge=1, description="Turns that run at once, over all chats.")
    context_entries: int = Field(default=60, ge=4, description="Entries in a context before it is compacted.")
    context_chars: int = Field(default=24_000, ge=1000, description="Characters before it is compacted.")
    max_tools: int = Field(
        default=24, ge=0, description="With more tools than this, deferred ones are found by search."
    )
    vision: bool = Field(default=False, description="Show the model the pictures that it answers.")
    split_replies: bool = Field(default=True, description="Send a short reply's paragraphs separately.")


class ToolSettings(Table):
    policy: Policy = Field(default="allow", description="For tools without a rule of their own.")
    confirm_timeout: Seconds = Field(default=120.0, description="How long a call waits for an operator.")


class ToolRule(Table):
    policy: Policy | None = Field(default=None, description="Run it, ask an operator first, or never run it.")
    operator_only: bool | None = Field(default=None, description="Hide it from everyone but operators.")
    visibility: Visibility | None = Field(default=None, description="In place of the plugin's choice.")
