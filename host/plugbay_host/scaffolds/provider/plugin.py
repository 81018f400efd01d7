"""A source of model answers. To use it, put this in plugbay.toml:

[llm]
client_type = "echo"
model = "echo-1"
"""

from typing import Any

from plugbay_sdk import Field, LLMProvider, Plugin, PluginConfigBase


class Answers(PluginConfigBase):
    """How it answers."""

    prefix: str = Field(default="You said: ", description="What each answer starts with")


class Settings(PluginConfigBase):
    answers: Answers = Answers()


class Echo(Plugin):
    config_model = Settings

    @LLMProvider("echo")
    async def serve(self, operation: str, request: dict[str, Any]) -> dict[str, Any]:
        if operation != "response":
            raise NotImplementedError(f"This provider does no {operation}.")
        # Ask your service here. request["api_provider"] has its base_url and api_key.
        said = request["message_list"][-1]["content"]
        return {"content": f"{self.config.answers.prefix}{said}"}


def create_plugin() -> Echo:
    return Echo()
