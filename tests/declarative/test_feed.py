"""Lists as the official MCP library sends them: a block of text for each item."""

import pytest
from mcp import Client
from mcp.server.mcpserver import MCPServer

from plugbay_host.declarative.feed import read_feed
from plugbay_host.plugins.declared.specs import Source
from plugbay_host.runtime.kinds.mcp_client import _result


@pytest.mark.parametrize("channel", ["alert", "context"])
@pytest.mark.parametrize("count", [0, 1, 3])
@pytest.mark.parametrize("structured", [True, False])
async def test_a_tool_that_returns_a_list_gives_its_items(channel, count, structured):
    server = MCPServer("test")

    @server.tool(structured_output=structured)
    def fetch() -> list[dict]:
        return [{"id": n + 1, "text": f"第{n}条"} for n in range(count)]

    async with Client(server) as client:
        fetched = _result(await client.call_tool("fetch", {}))
    items, faults = read_feed(Source(id="s", channels=[channel], fetch_tool="fetch"), fetched)
    assert [(item.given_id, item.text) for item in items] == [(n + 1, f"第{n}条") for n in range(count)]
    assert not faults


def test_an_id_that_could_never_count_as_seen_is_refused():
    source = Source(id="s", channels=["alert"], fetch_tool="fetch")
    items, faults = read_feed(source, {"items": [{"id": "a\0b", "text": "x"}, {"id": "c", "text": "y"}]})
    assert [item.id for item in items] == ["c"]
    assert [fault[:11] for fault in faults] == ["item 0: id:"]
