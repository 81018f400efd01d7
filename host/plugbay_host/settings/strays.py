"""Rules in `plugbay.toml` that name nothing. A misspelt name would leave the bot open without a word."""

from collections.abc import Collection

from plugbay_host.settings import Settings
from plugbay_sdk.wording import suggest


def rules_for_no_plugin(settings: Settings, plugin_ids: Collection[str]) -> list[str]:
    return [
        f'plugbay.toml has [{table}."{name}"], and no plugin has that id. {suggest(name, plugin_ids)}'
        for table, rules in (("plugins", settings.plugins), ("llm.plugin_limits", settings.llm.plugin_limits))
        for name in rules
        if name not in plugin_ids
    ]


def rules_for_no_command(settings: Settings, plugin_id: str, commands: Collection[str]) -> list[str]:
    return [
        f"plugbay.toml has a rule for {name!r}, which is no command. {suggest(name, commands)}"
        for name in settings.for_plugin(plugin_id).commands
        if name not in commands
    ]
