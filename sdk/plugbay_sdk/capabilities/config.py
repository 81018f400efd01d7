"""`ctx.config`: the bot's settings and the plugin's own file."""

from dataclasses import KW_ONLY
from typing import Any

from plugbay_sdk.capabilities.base import Getter, Json
from plugbay_sdk.capabilities.proxy import Proxy, method


class ConfigGet(Getter[Any], name="config.get", key="value"):
    """Read a setting by its dotted path, such as `bot.nickname`."""

    key: str
    default: Any = None


class ConfigGetPlugin(Getter[Any], name="config.get_plugin", key="value"):
    """Read a plugin's config file, or one `key` of it. Without a name, the caller's."""

    plugin_name: str | None = None
    _: KW_ONLY
    key: str = ""
    default: Any = None


class ConfigGetAll(Getter[Json], name="config.get_all", key="value"):
    """Read the caller's config file."""

    _: KW_ONLY
    plugin_name: str | None = None


class ConfigProxy(Proxy):
    get = method(ConfigGet)
    get_plugin = method(ConfigGetPlugin)
    get_all = method(ConfigGetAll)
