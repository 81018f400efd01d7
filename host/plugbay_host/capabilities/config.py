"""`ctx.config`: a fixed, safe view of the bot's settings, and the caller's own config."""

import asyncio
from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.dotted import look_up
from plugbay_host.plugins.config_file import ConfigError, ConfigFile
from plugbay_host.runtime.generation import Generation
from plugbay_host.settings import Settings
from plugbay_sdk.capabilities.config import ConfigGet, ConfigGetAll, ConfigGetPlugin


def bot_view(settings: Settings) -> dict[str, Any]:
    """All that plugins may read of `plugbay.toml`, under the keys where they look for it."""
    return {
        "bot": settings.bot.model_dump(include={"nickname", "alias_names", "qq_account"}),
        "personality": settings.personality.model_dump(),
        "plugin": {"permission": list(settings.bot.operators)},
    }


def provide(capabilities: Capabilities, settings: Settings) -> None:
    bot = bot_view(settings)

    @capabilities.provides(ConfigGet)
    async def get(call: ConfigGet, caller: Generation) -> Any:
        value = look_up(bot, call.key)
        if value is None:
            value = look_up(caller.config, call.key)
        return call.default if value is None else value

    @capabilities.provides(ConfigGetPlugin)
    async def get_plugin(call: ConfigGetPlugin, caller: Generation) -> Any:
        config = await _own_file(caller, call.plugin_name)
        value = look_up(config, call.key) if call.key else config
        return call.default if value is None else value

    @capabilities.provides(ConfigGetAll)
    async def get_all(call: ConfigGetAll, caller: Generation) -> dict[str, Any]:
        return await _own_file(caller, call.plugin_name)


async def _own_file(caller: Generation, name: str | None) -> dict[str, Any]:
    folder = caller.snapshot.folder
    if name and name not in (caller.plugin_id, folder.name):
        caller.warn("It asked for another plugin's config, and got an empty one. Use that plugin's APIs.")
        return {}
    try:
        # Read anew, because plugins write their own file and expect to see the change.
        return await asyncio.to_thread(ConfigFile(folder).read)
    except ConfigError:
        return caller.config_on_disk or {}
