"""The gateway's config.toml."""

from typing import Annotated

from plugbay_sdk import Field, PluginConfigBase

Channel = Annotated[str, Field(pattern=r"^[#&][^\s,\x00\x07]{1,49}$")]


class PluginSection(PluginConfigBase):
    """Fill in [irc], then switch the gateway on."""

    enabled: bool = Field(default=False, description="Whether to connect")


class IrcSettings(PluginConfigBase):
    """The server, and who the bot is there."""

    server: str = Field(default="localhost", min_length=1, description="The server's host name")
    port: int = Field(default=6697, ge=1, le=65535, description="Usually 6697 with TLS and 6667 without")
    tls: bool = Field(default=True, description="Encrypt the connection and verify the server's certificate")
    password: str = Field(default="", pattern=r"^[^\r\n\x00]*$", description="The server's password, if any")
    nick: str = Field(default="plugbay", pattern=r"^[A-Za-z_][A-Za-z0-9_-]*$", description="The bot's nick")
    channels: list[Channel] = Field(default=[], description='Channels to join, such as ["#plugbay"]')
    command_prefix: str = Field(
        default="!", min_length=1, description='Stands for "/", which IRC clients keep for themselves'
    )
    max_lines: int = Field(default=12, ge=1, description="A longer reply is cut short, and says so")
    seconds_per_line: float = Field(default=0.5, ge=0, description="Servers drop clients that talk too fast")


class IrcConfig(PluginConfigBase):
    plugin: PluginSection = Field(default_factory=PluginSection)
    irc: IrcSettings = Field(default_factory=IrcSettings)
