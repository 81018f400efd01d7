"""`ctx.tool`: the tools that plugins offer."""

from plugbay_sdk.capabilities.base import Getter, Json, Operation
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.shapes import ToolListing


class ToolGetDefinitions(Getter[list[ToolListing]], name="tool.get_definitions", key="tools"):
    """List the enabled tools, each `{name, definition}`."""


class ToolCall(Operation[Json], name="tool.call"):
    """Run a plugin's tool as the agent would for an ordinary user. Its result is the text `content`."""

    name: str
    args: Json | None = None
    stream_id: str = ""


class ToolProxy(Proxy):
    call = method(ToolCall)
    get_definitions = method(ToolGetDefinitions)
