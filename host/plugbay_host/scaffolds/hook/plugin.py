from plugbay_sdk import Field, HookHandler, Plugin, PluginConfigBase
from plugbay_sdk.shapes import HookResult, Message


class Filter(PluginConfigBase):
    """What is dropped."""

    words: list[str] = Field(default=["spam"], description="Blocked words; case is ignored")


class Settings(PluginConfigBase):
    filter: Filter = Filter()


class WordFilter(Plugin):
    config_model = Settings

    # `plugbay hooks` lists the other points.
    @HookHandler("chat.receive.after_process")
    async def screen(self, message: Message) -> HookResult:
        text = message.get("processed_plain_text", "").casefold()
        if any(word.casefold() in text for word in self.config.filter.words):
            self.ctx.logger.info("Dropped a message")
            return {"action": "abort"}
        return {"action": "continue"}


def create_plugin() -> WordFilter:
    return WordFilter()
