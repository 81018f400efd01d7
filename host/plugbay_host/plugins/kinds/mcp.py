"""MCP servers, which a plugin is or has beside its code."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from plugbay_host.plugins.kinds.base import Kind, is_shipped
from plugbay_host.plugins.kinds.command import CommandLine, Word
from plugbay_host.plugins.manifest import PYTHON, Manifest

MCP = "mcp"
MAX_SERVERS = 16
PORT = "${port}"

_PLACEHOLDER = re.compile(r"\$\{([^}]*)\}")


class Server(BaseModel):
    """A command alone speaks on stdio. With a URL too, it listens there. A URL alone is somebody else's."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    command: CommandLine = []
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], Word] = {}
    url: str = ""
    headers: dict[str, str] = {}
    # Put before the name of each of its tools.
    prefix: str = ""

    @model_validator(mode="before")
    @classmethod
    def _as_other_clients_write_it(cls, entry: Any) -> Any:
        if isinstance(entry, dict):
            entry = {key: value for key, value in entry.items() if key != "type"}
            if isinstance(entry.get("command"), str) and isinstance(entry.get("args", []), list):
                entry["command"] = [entry["command"], *entry.pop("args", [])]
        return entry

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if not (self.command or self.url):
            raise ValueError('needs a "command" or a "url"')
        if self.url and not self.url.startswith(("http://", "https://", "${config.")):
            raise ValueError('its "url" should begin with http:// or https://')
        if self.command and self.url and not self.url.startswith(f"http://127.0.0.1:{PORT}/"):
            raise ValueError(f'with a "command", its "url" should be like "http://127.0.0.1:{PORT}/mcp"')
        return self

    def filled(self, value_of: Callable[[str], str | None]) -> Self:
        """With each `${name}` replaced that has a value."""

        def fill(text: str) -> str:
            return _PLACEHOLDER.sub(lambda m: m[0] if (value := value_of(m[1])) is None else value, text)

        return self.model_copy(
            update={
                "command": list(map(fill, self.command)),
                "env": {name: fill(text) for name, text in self.env.items()},
                "url": fill(self.url),
                "headers": {name: fill(text) for name, text in self.headers.items()},
            }
        )


class _Keys(BaseModel):
    mcp_servers: dict[str, Server] = Field(max_length=MAX_SERVERS)


class Mcp(Kind):
    name = MCP
    launcher = "plugbay_host.runtime.kinds.mcp:launch"
    keys = ("mcp_servers",)
    beside_code = has_environment = bulky = True

    def read(self, document: dict[str, Any]) -> dict[str, Server]:
        return _Keys.model_validate(document).mcp_servers

    def covers(self, manifest: Manifest, name: str) -> bool:
        if PYTHON not in manifest.kinds:
            return is_shipped(name)
        # Python plugins keep data in their folders, so only what a command names is code.
        words = (word for server in manifest.specs[self.name].values() for word in server.command)
        return is_shipped(name) and _top(name) in map(_top, words)


def _top(path: str) -> str:
    return path.removeprefix("./").partition("/")[0]
