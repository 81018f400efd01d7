import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from prometheus_client.parser import text_string_to_metric_families

from chat.mock_gateway import Gateway
from command_line import COMMAND
from kit import eventually
from model_server import ModelServer
from web.served import audited, bearer, ok, served

TOOLS = """
@Tool("add", description="Adds", parameters={"a": {"type": "integer"}, "b": {"type": "integer"}})
async def add(self, a, b, **_): return a + b

@Tool("draw")
async def draw(self, **_): return {"content": "a dot", "content_items": [{"type": "image", "data": b"dot"}]}

@Tool("wipe")
async def wipe(self, **_): return "wiped"

@Tool("admin", permission="operator")
async def admin(self, **_): return "done"

@Tool("fail")
async def fail(self, **_): raise ValueError("no good")
"""
RULES = '[plugins."t.tools".tools]\nwipe.policy = "ask"\nfail.policy = "forbid"\n'


@asynccontextmanager
async def mcp_client(api, token, mode):
    async with (
        httpx2.AsyncClient(headers=bearer(token), trust_env=False, timeout=30) as http,
        Client(streamable_http_client(f"{api.root}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_uses_tools_under_the_policy(start, plugins, mode):
    plugins.write("t.tools", TOOLS)
    plugins.settings(RULES)
    host = await start()
    async with served(host) as api:
        token = (await ok(api.post("/tokens", json={"name": "editor", "scope": "mcp"})))["token"]
        async with mcp_client(api, token, mode) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["add", "draw", "wipe"]
            assert (await client.call_tool("add", {"a": 1, "b": 2})).content[0].text == "3"
            assert (await client.call_tool("draw")).content[1].data == "ZG90"
            assert (await client.call_tool("add", {"a": "one"})).is_error
            for name in ("fail", "admin", "absent"):
                with pytest.raises(MCPError, match="There is no tool") as refusal:
                    await client.call_tool(name)
                assert refusal.value.code == types.INVALID_PARAMS
            wiping = asyncio.create_task(client.call_tool("wipe"))
            [asked] = await eventually(host.tools.confirmations.waiting)
            assert asked.user_id == "mcp:editor"
            await ok(api.post(f"/confirmations/{asked.id}", json={"allow": True}))
            assert (await wiping).content[0].text == "wiped"
        assert (await audited(api))[-2:] == [
            ("api", "confirm", "t.tools", "wipe: allowed"),
            ("mcp", "call_tool", "t.tools", "wipe"),
        ]
    counted = await host.models.usage._database.read("SELECT tool_name, success FROM tool_calls")
    assert counted == [("add", 1), ("draw", 1), ("add", 0), ("wipe", 1)]


async def test_a_call_that_the_client_cancels_no_longer_waits_to_be_allowed(start, plugins):
    plugins.write("t.tools", TOOLS)
    plugins.settings(RULES)
    host = await start()
    async with served(host) as api:
        token = (await ok(api.post("/tokens", json={"name": "editor", "scope": "mcp"})))["token"]
        async with mcp_client(api, token, "auto") as client:
            wiping = asyncio.create_task(client.call_tool("wipe"))
            await eventually(host.tools.confirmations.waiting)
            wiping.cancel()
            [entry] = await eventually(lambda: host.operations.audit.latest(1, plugin="t.tools"))
    assert (entry.detail, entry.error) == ("wipe", "The call did not succeed.")
    assert host.tools.confirmations.waiting() == []


async def test_a_call_may_be_as_large_as_any_request(start, plugins):
    plugins.write(
        "t.tools",
        '@Tool("size", parameters={"s": {"type": "string"}})\nasync def size(self, s): return len(s)',
    )
    async with served(await start()) as api:
        token = (await ok(api.post("/tokens", json={"name": "editor", "scope": "mcp"})))["token"]
        async with mcp_client(api, token, "auto") as client:
            assert (await client.call_tool("size", {"s": "x" * 5_000_000})).content[0].text == "5000000"


async def test_metrics(start, plugins):
    plugins.write("t.tools", TOOLS)
    Gateway(plugins)
    host = await start()
    await host.chat.say("/help")
    async with served(host) as api:
        for tool in ("wipe", "wipe", "fail"):
            await api.post(f"/plugins/t.tools/tools/{tool}")
        families = text_string_to_metric_families((await api.get(f"{api.root}/metrics")).text)
    values = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}
    assert values["plugbay_plugin_state", "serving", "t.tools"] == 1
    assert values["plugbay_plugin_call_seconds_count", "t.tools"] == 3
    assert values["plugbay_plugin_call_errors_total", "t.tools"] == 1
    assert values["plugbay_gateway_ready", "test.gateway", "wire"] == 1
    assert values["plugbay_messages_total",] == 1


async def test_say_tells_of_a_waiting_call_and_the_trace_shows_the_tool(start, plugins):
    plugins.write("t.tools", TOOLS)
    async with ModelServer(default="Done.") as model:
        plugins.settings(model.settings(RULES))
        model.call("wipe")
        host = await start()
        async with served(host) as api:
            pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
            say = await asyncio.create_subprocess_exec(
                COMMAND, "say", "wipe it", "--home", plugins.home, **pipes
            )
            assert b"t.tools waits to run wipe" in await say.stderr.readline()
            [asked] = host.tools.confirmations.waiting()
            assert f"plugbay confirm {asked.id}".encode() in await say.stderr.readline()
            host.tools.confirmations.answer(asked.id, allow=True)
            await say.communicate()
            steps = (await ok(api.get("/traces/1")))["steps"]
            asked_model = ("MODEL", "mock")
            ran = [(step["type"], step["name"]) for step in steps]
            assert ran == [asked_model, ("TOOL", "wipe"), asked_model]
