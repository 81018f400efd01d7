"""An alias from a `type` statement means what it stands for."""

from types import SimpleNamespace
from typing import Annotated, Literal, NewType

import pydantic
from pydantic import Secret, SecretStr

from plugbay_runner.config_secrets import secret_names
from plugbay_sdk import Field, PluginConfigBase
from plugbay_sdk.config import generate_plugin_config_schema
from plugbay_sdk.signatures import ToolArguments

MASKED = Annotated[str, pydantic.Field(json_schema_extra={"input_type": "password"}, description="Masked")]
LEVEL = Annotated[int, pydantic.Field(ge=1, le=5)]
Renamed = NewType("Renamed", SecretStr)


class Database(PluginConfigBase):
    phrase: MASKED = ""


type Hidden = SecretStr
type Masked = MASKED
type Mode = Literal["a", "b"]
type Modes = list[Mode]
type Level = LEVEL
type Section = Database
type Many[T] = list[T]
type Tree = list[Tree] | Hidden
type City = Annotated[str, "The city"]


def test_secrets_are_found_behind_any_wrapping():
    class Config(PluginConfigBase):
        a: Hidden | None = None
        b: Masked = ""
        c: MASKED | None = None
        d: Many[Hidden] = Field(default_factory=list)
        e: Tree = Field(default_factory=list)
        f: Renamed | None = None
        g: Secret[int] | None = None
        section: Section = Database()
        mode: Mode = "a"
        names: Many[str] = Field(default_factory=list)

    assert secret_names(SimpleNamespace(config_model=Config)) == [*"abcdefg", "phrase"]


def test_the_form_is_that_of_the_types_written_out():
    class Aliased(PluginConfigBase):
        masked: Masked = ""
        mode: Mode = "a"
        modes: Modes = Field(default_factory=list)
        level: Level = Field(default=2, description="How much")
        section: Section = Database()

    class WrittenOut(PluginConfigBase):
        masked: MASKED = ""
        mode: Literal["a", "b"] = "a"
        modes: list[Literal["a", "b"]] = Field(default_factory=list)
        level: LEVEL = Field(default=2, description="How much")
        section: Database = Database()

    assert generate_plugin_config_schema(Aliased) == generate_plugin_config_schema(WrittenOut)


def test_a_tools_parameter_keeps_its_description():
    def weather(city: City): ...

    schema = ToolArguments(weather).schema()
    assert schema["properties"] == {"city": {"type": "string", "description": "The city"}}
