"""Typed settings. The model becomes a commented config.toml, and edits apply while the plugin runs."""

from typing import Any

from plugbay_sdk import Command, Field, Plugin, PluginConfigBase
from plugbay_sdk.shapes import CommandResult


class PluginSection(PluginConfigBase):
    """Basic settings."""

    enabled: bool = Field(default=True, description="Whether the plugin runs")
    greeting: str = Field(default="你好！", min_length=1, description="What /greet replies")


class GreeterConfig(PluginConfigBase):
    plugin: PluginSection = Field(default_factory=PluginSection)


class Greeter(Plugin):
    config_model = GreeterConfig

    async def on_load(self) -> None:
        self.ctx.logger.info("The greeting is %s", self.config.plugin.greeting)

    async def on_config_update(self, scope: str, config_data: dict[str, Any], version: str) -> None:
        # self.config has already been validated and replaced.
        self.ctx.logger.info("The greeting is now %s", self.config.plugin.greeting)

    @Command("greet", pattern=r"^/greet\b")
    async def greet(self, stream_id: str) -> CommandResult:
        """Reply with the configured greeting."""
        await self.ctx.send.text(self.config.plugin.greeting, stream_id)
        return True, "greeted", True


def create_plugin() -> Greeter:
    return Greeter()
