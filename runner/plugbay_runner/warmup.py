"""Work that every runner would repeat, done once in the fork server so that they share its pages."""

from typing import Literal

from plugbay_runner.loader import serve_sdk_as_maibot
from plugbay_sdk import Field, PluginConfigBase
from plugbay_sdk.signatures import ToolArguments
from plugbay_sdk.types import ComponentInfo


def warm_up() -> None:
    serve_sdk_as_maibot()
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

    Config.model_validate(Config().model_dump())

    def tool(text: str, number: int = 1) -> None: ...

    ToolArguments(tool).schema()
