"""The operator's rules about who may reach the bot, and with what."""

from contextlib import suppress

from plugbay_host.routing.patterns import BadPattern, Pattern
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.settings import Settings
from plugbay_host.settings.plugins import CommandSettings
from plugbay_host.settings.strays import rules_for_no_command
from plugbay_host.store.chats import ChatRecord

_NO_RULES = CommandSettings()


class Access:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._banned_patterns = [Pattern(source) for source in settings.chat.banned_patterns]

    def admits(self, gateway_plugin: str, group_id: str | None, user_id: str | None) -> bool:
        """Whether a gateway may carry messages in a group, or else in private with that user."""
        rules = self._settings.for_plugin(gateway_plugin)
        if user_id in rules.deny_users or group_id in rules.deny_groups:
            return False
        allowed = rules.allow_groups if group_id else rules.allow_users
        return not allowed or (group_id or user_id) in allowed

    async def is_banned(self, text: str) -> bool:
        if any(word in text for word in self._settings.chat.banned_words):
            return True
        for pattern in self._banned_patterns:
            with suppress(BadPattern):
                try:
                    if await pattern.search(text):
                        return True
                except TimeoutError:  # Or a text made to be slow would pass the filter.
                    return True
        return False

    def is_enabled(self, command: Component) -> bool:
        return self._rules(command).enabled

    def is_operator(self, chat: ChatRecord, user_id: str) -> bool:
        return _is_among(self._settings.bot.operators, chat, user_id)

    def may_run(self, command: Component, chat: ChatRecord, user_id: str) -> bool:
        if str(command.metadata.get("permission")).strip().lower() != "operator":
            return True
        rules = self._rules(command)
        if self.is_operator(chat, user_id) or _is_among(rules.users, chat, user_id):
            return True
        return not {chat.id, chat.group_id, f"{chat.platform}:{chat.group_id}"}.isdisjoint(rules.chats)

    def check(self, candidate: Generation) -> None:
        commands = [each.name for each in candidate.components.values() if each.type == "COMMAND"]
        for problem in rules_for_no_command(self._settings, candidate.plugin_id, commands):
            candidate.warn(problem)

    def _rules(self, command: Component) -> CommandSettings:
        return self._settings.for_plugin(command.plugin_id).commands.get(command.name, _NO_RULES)


def _is_among(accounts: list[str], chat: ChatRecord, user_id: str) -> bool:
    users = (entry.partition(":") for entry in accounts)
    return any((platform.lower(), user) == (chat.platform, user_id) for platform, _, user in users)
