"""Work that every runner would repeat, done once in the fork server so that they share its pages."""

import array  # noqa: F401  `socket` imports it when it first passes a descriptor.
import codecs
from typing import Any, Literal

from plugbay_runner.config import apply_config
from plugbay_runner.loader import serve_sdk_as_maibot
from plugbay_sdk import API, Command, Field, HookHandler, Plugin, PluginConfigBase, PluginContext, Tool
from plugbay_sdk.types import ComponentInfo


def warm_up() -> None:
    serve_sdk_as_maibot()
    codecs.lookup("utf-8-sig")
    compile("pass", "", "exec")  # The first call builds the classes of the syntax tree.
    for declaration in ComponentInfo.__subclasses__():
        declaration.model_rebuild()

    # pydantic imports most of itself when the first model is built.
    class Section(PluginConfigBase):
        switch: bool = Field(default=True, description="Any description.")
        number: int = Field(default=1, ge=0)
        choice: Literal["a", "b"] = "a"
        items: list[str] = Field(default_factory=list)
        table: dict[str, float] = Field(default_factory=dict)

    class Config(PluginConfigBase):
        section: Section = Field(default_factory=Section)

    class Sample(Plugin):
        config_model = Config

        @Tool()
        async def tool(self, text: str, number: int = 1) -> None: ...

        @Command("command", pattern="^/command")
        async def command(self, **_: Any) -> None: ...

        @HookHandler("hook")
        async def hook(self, **_: Any) -> None: ...

        @API("api")
        async def api(self) -> None: ...

    sample = Sample()
    sample._set_context(PluginContext("sample"))
    sample.get_components()
    apply_config(sample, None, "config.toml")
