"""The host's own settings: the optional `plugbay.toml`."""

from typing import Annotated, Any, Literal

import regex
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from plugbay_host.documents import field_problems, parse_toml, suggest
from plugbay_host.errors import PlugbayError
from plugbay_host.files import read_file
from plugbay_host.home import Home

MAX_SETTINGS_BYTES = 4 * 2**20


class SettingsError(PlugbayError):
    """`plugbay.toml` cannot be used."""


def _check_account(entry: str) -> str:
    platform, _, user_id = (part.strip() for part in entry.partition(":"))
    if not (platform and user_id):
        raise ValueError('should be "platform:user_id", such as "qq:12345"')
    return f"{platform}:{user_id}"


def _check_pattern(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"should be a regular expression ({error})") from None
    return pattern


Account = Annotated[str, AfterValidator(_check_account)]
# An empty word or pattern would match every message.
Word = Annotated[str, Field(min_length=1)]
Pattern = Annotated[Word, AfterValidator(_check_pattern)]
Seconds = Annotated[float, Field(gt=0)]


class _Table(BaseModel):
    # People write account and group numbers without quotes.
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        # Ignoring a misspelt `deny_users` would leave the bot open.
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                hint = suggest(key, cls.model_fields)
                if cls is PluginSettings and isinstance(data[key], dict) and hint == "Remove it.":
                    hint = 'Put an id with dots in quotes: [plugins."acme.echo"].'
                raise ValueError(f"there is no setting {key!r}. {hint}")
        return data


class BotSettings(_Table):
    nickname: str = Field(default="麦麦", description="The bot's name.")
    alias_names: list[str] = Field(default=[], description="Other names that it answers to.")
    qq_account: str = Field(default="", description="The bot's QQ number, for plugins that ask.")
    operators: list[Account] = Field(default=[], description="Who may use operator commands.")


class PersonalitySettings(_Table):
    personality: str = Field(default="", description="Who the bot is, for plugins that write prompts.")
    reply_style: str = Field(default="", description="How it talks.")
    multiple_reply_style: list[str] = Field(default=[], description="Other ways in which it may talk.")


class RuntimeSettings(_Table):
    launcher: Literal["fork", "spawn"] = Field(
        default="fork", description="Fork runners from a warm process, or start a new interpreter for each."
    )
    load_timeout: Seconds = Field(default=30.0, description="Time for a plugin to load.")
    swap_timeout: Seconds = Field(default=20.0, description="Time for a new version to take over.")
    unload_timeout: Seconds = Field(default=10.0, description="Time for `on_unload`.")
    drain_patience: Seconds = Field(
        default=1.0, description="How long a handover first holds new calls while running ones finish."
    )
    probation: float = Field(
        default=30.0, ge=0, description="A new version that crashes this soon gives way to the one before."
    )
    call_timeout: Seconds = Field(default=60.0, description="Time for a handler that sets no timeout.")
    capability_timeout: Seconds = Field(default=30.0, description="Time for a plugin's call to the host.")
    gateway_wait: float = Field(
        default=15.0, ge=0, description="How long a send waits for a gateway that is reconnecting."
    )


class ChatSettings(_Table):
    banned_words: list[Word] = Field(default=[], description="Drop messages that contain one of these.")
    banned_patterns: list[Pattern] = Field(default=[], description="Drop messages that match one of these.")
    typing_speed: float = Field(default=1.0, ge=0, description="Scales the typing pause; 0 turns it off.")
    refusal_notice: bool = Field(default=True, description="Tell people when a command is not for them.")
    hook_timeout: Seconds = Field(default=60.0, description="Time for a hook handler that sets no timeout.")


class CommandSettings(_Table):
    enabled: bool = Field(default=True, description="Whether the command answers at all.")
    users: list[Account] = Field(default=[], description="Who else may use it, if it is for operators.")
    chats: list[str] = Field(default=[], description="Chats in which anyone may use it.")


class PluginSettings(_Table):
    manager: bool = Field(default=False, description="Let it reload, enable and disable other plugins.")
    events: bool = Field(default=True, description="Run its event handlers.")
    allow_groups: list[str] = Field(default=[], description="If set, its gateways accept only these groups.")
    deny_groups: list[str] = Field(default=[], description="Groups that its gateways refuse.")
    allow_users: list[str] = Field(default=[], description="If set, its gateways accept only these users.")
    deny_users: list[str] = Field(default=[], description="Users that its gateways refuse.")
    commands: dict[str, CommandSettings] = Field(default={}, description="Rules for its commands, by name.")


_UNLISTED_PLUGIN = PluginSettings()


class Settings(_Table):
    bot: BotSettings = Field(default=BotSettings(), description="The bot's identity and operators.")
    personality: PersonalitySettings = Field(default=PersonalitySettings(), description="Its character.")
    runtime: RuntimeSettings = Field(default=RuntimeSettings(), description="Processes and deadlines.")
    chat: ChatSettings = Field(default=ChatSettings(), description="How messages are handled.")
    plugins: dict[str, PluginSettings] = Field(default={}, description="Rules for single plugins, by id.")

    def for_plugin(self, plugin_id: str) -> PluginSettings:
        return self.plugins.get(plugin_id, _UNLISTED_PLUGIN)


def load_settings(home: Home) -> Settings:
    path = home.settings_file
    try:
        # No plugin can write here, so a link is the operator's own.
        data = read_file(path.resolve(), MAX_SETTINGS_BYTES)
    except FileNotFoundError:
        return Settings()
    try:
        return Settings.model_validate(parse_toml(data, path, SettingsError))
    except ValidationError as error:
        problems = field_problems(error)
        fix = "" if problems.endswith((".", "?")) else ". Correct it, or remove it to use the default."
        raise SettingsError(f"{path}: {problems}{fix}") from None
