"""A config model with each kind of field and each hint for the settings form."""

from typing import ClassVar, Literal

from maibot_sdk import Field, MaiBotPlugin, PluginConfigBase


class Switch(PluginConfigBase):
    """开关。"""

    __ui_label__: ClassVar[str] = "插件"
    __ui_icon__: ClassVar[str] = "package"
    __ui_order__: ClassVar[int] = 2

    enabled: bool = Field(default=True, description="Whether it runs.")
    config_version: str = Field(default="1.2.0", json_schema_extra={"disabled": True, "hidden": True})


class Server(PluginConfigBase):
    host: str = "localhost"
    port: int = Field(default=80, ge=1, le=65535)


class Values(PluginConfigBase):
    ratio: float = Field(default=1, ge=0, le=2, json_schema_extra={"step": 0.1, "x-widget": "slider"})
    mode: Literal["fast", "slow"] = "fast"
    token: str = Field(
        default="", json_schema_extra={"label": "Token", "hint": "Secret.", "placeholder": "…"}
    )
    name: str = Field(default="bot", min_length=1, max_length=9, pattern="^[a-z]+$")
    words: list[str] = Field(default_factory=lambda: ["a"], description="Words.")
    numbers: list[int] = Field(default_factory=list)
    servers: list[Server] = Field(default_factory=lambda: [Server()])
    weights: dict[str, float] = Field(default_factory=lambda: {"a": 0.5})
    spare: Server = Field(default_factory=Server)


class Config(PluginConfigBase):
    plugin: Switch = Field(default_factory=Switch)
    values: Values = Field(default_factory=Values)
    loose: int = Field(default=4, description="Outside any section.")


class Settings(MaiBotPlugin):
    config_model = Config


def create_plugin():
    return Settings()
