"""Hooks on both paths: drop incoming messages that hold a blocked word, and mask it in outgoing ones."""

import re

from plugbay_sdk import Field, HookHandler, Plugin, PluginConfigBase
from plugbay_sdk.shapes import HookResult, Message


class FilterSection(PluginConfigBase):
    """What to filter."""

    words: list[str] = Field(default=["spam"], description="Blocked words; case is ignored")


class FilterConfig(PluginConfigBase):
    filter: FilterSection = Field(default_factory=FilterSection)


class WordFilter(Plugin):
    config_model = FilterConfig

    @HookHandler("chat.receive.after_process")
    async def drop_incoming(self, message: Message) -> HookResult | None:
        text = message.get("processed_plain_text", "")
        if self.mask(text) == text:
            return None
        self.ctx.logger.info("Dropped a message from %s", message["message_info"]["user_info"]["user_id"])
        return {"action": "abort"}

    @HookHandler("send_service.before_send")
    async def mask_outgoing(self, message: Message) -> HookResult:
        for segment in message["raw_message"]:
            if segment["type"] == "text":
                segment["data"] = self.mask(segment["data"])
        message["processed_plain_text"] = self.mask(message.get("processed_plain_text", ""))
        return {"modified_kwargs": {"message": message}}

    def mask(self, text: str) -> str:
        for word in self.config.filter.words:
            text = re.sub(re.escape(word), "*" * len(word), text, flags=re.IGNORECASE)
        return text


def create_plugin() -> WordFilter:
    return WordFilter()
