"""A program in any language, which speaks the wire itself."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from plugbay_host.plugins.kinds.base import Kind, is_shipped
from plugbay_host.plugins.manifest import Manifest


def _is_words(command: Any) -> Any:
    if not (isinstance(command, list) and command and command[0]):
        raise ValueError('should list a program and its arguments, such as ["node", "main.js"]')
    return command


Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
CommandLine = Annotated[list[Word], BeforeValidator(_is_words)]


class _Keys(BaseModel):
    command: CommandLine


class Command(Kind):
    name = "command"
    launcher = "plugbay_host.runtime.kinds.command:launch"
    keys = ("command",)
    has_environment = bulky = True

    def read(self, document: dict[str, Any]) -> list[str]:
        return _Keys.model_validate(document).command

    def covers(self, manifest: Manifest, name: str) -> bool:
        return is_shipped(name)
