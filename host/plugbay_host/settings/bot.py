"""Who the bot is, and how it handles messages."""

from pydantic import Field

from plugbay_host.settings.table import Account, Pattern, Seconds, Table, Word


class BotSettings(Table):
    nickname: str = Field(default="麦麦", description="The bot's name.")
    alias_names: list[str] = Field(default=[], description="Other names that it answers to.")
    qq_account: str = Field(default="", description="The bot's QQ number, for plugins that ask.")
    operators: list[Account] = Field(default=[], description="Who may use operator commands.")


class PersonalitySettings(Table):
    personality: str = Field(default="", description="Who the bot is, for plugins that write prompts.")
    reply_style: str = Field(default="", description="How it talks.")
    multiple_reply_style: list[str] = Field(default=[], description="Other ways in which it may talk.")


class ChatSettings(Table):
    banned_words: list[Word] = Field(default=[], description="Drop messages that contain one of these.")
    banned_patterns: list[Pattern] = Field(default=[], description="Drop messages that match one of these.")
    typing_speed: float = Field(default=1.0, ge=0, description="Scales the typing pause; 0 turns it off.")
    refusal_notice: bool = Field(default=True, description="Say so when a command is refused or fails.")
    hook_timeout: Seconds = Field(default=60.0, description="Time for a `chat.*` hook that sets no timeout.")
