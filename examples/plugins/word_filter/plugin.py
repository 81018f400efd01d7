"""Hooks on both paths: drop incoming messages that hold a blocked word, and mask it in outgoing ones."""

import re
from typing import Any

from plugbay_sdk import Field, HookHandler, Plugin, PluginConfigBase


class FilterSection(PluginConfigBase):
    """What to filter."""

    words: list[str] = Field(default=["spam"], description="Blocked words; case is ignored")


class FilterConfig(PluginConfigBase):
    filter: FilterSection = Field(default_factory=FilterSection)


class WordFilter(Plugin):
    config_model = FilterConfig
    config: FilterConfig

    async def on_load(self) -> None:
        pass

    async def on_unload(self) -> None:
        pass

    async def on_config_update(self, scope: str, config_data: dict[str, Any], version: str) -> None:
        pass

    @HookHandler("chat.receive.after_process")
    async def drop_incoming(self, message: dict[str, Any], **_: Any) -> dict[str, Any] | None:
        text = message.get("processed_plain_text", "")
        if self.mask(text) == text:
            return None
        self.ctx.logger.info("Dropped a message from %s", message["message_info"]["user_info"]["user_id"])
        return {"action": "abort"}

    @HookHandler("send_service.before_send")
    async def mask_outgoing(self, message: dict[str, Any], **others: Any) -> dict[str, Any]:
        for segment in message["raw_message"]:
            if segment["type"] == "text":
                segment["data"] = self.mask(segment["data"])
        message["processed_plain_text"] = self.mask(message.get("processed_plain_text", ""))
        # This replaces all the hook's arguments, so the others go back too.
        return {"modified_kwargs": {**others, "message": message}}

    def mask(self, text: str) -> str:
        for word in self.config.filter.words:
            text = re.sub(re.escape(word), "*" * len(word), text, flags=re.IGNORECASE)
        return text


def create_plugin() -> WordFilter:
    return WordFilter()
