"""`ctx.tool`: the tools that plugins offer."""

from plugbay_sdk.capabilities.base import Getter
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.shapes import ToolListing


class ToolGetDefinitions(Getter[list[ToolListing]], name="tool.get_definitions", key="tools"):
    """List the enabled tools, each `{name, definition}`."""


class ToolProxy(Proxy):
    get_definitions = method(ToolGetDefinitions)
