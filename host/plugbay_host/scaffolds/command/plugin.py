from plugbay_sdk import Command, Field, Plugin, PluginConfigBase
from plugbay_sdk.shapes import CommandResult


class Greeting(PluginConfigBase):
    """How the bot greets."""

    word: str = Field(default="Hello", min_length=1, description="What comes before the name")


class Settings(PluginConfigBase):
    greeting: Greeting = Greeting()


class Greeter(Plugin):
    config_model = Settings

    @Command("hello", pattern=r"^/hello(?: (?P<name>.+))?$")
    async def hello(self, stream_id: str, matched_groups: dict[str, str | None]) -> CommandResult:
        """Greet someone, as in /hello Ada."""
        name = matched_groups["name"] or "world"
        await self.ctx.send.text(f"{self.config.greeting.word}, {name}!", stream_id)
        return True, "greeted", True


def create_plugin() -> Greeter:
    return Greeter()
