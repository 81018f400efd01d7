"""`ctx.tool`: the tools that plugins offer."""

from plugbay_sdk.capabilities.base import Getter, Json
from plugbay_sdk.capabilities.proxy import Proxy, method


class ToolGetDefinitions(Getter[list[Json]], name="tool.get_definitions", key="tools"):
    """List the enabled tools, each `{name, definition}`."""


class ToolProxy(Proxy):
    get_definitions = method(ToolGetDefinitions)
