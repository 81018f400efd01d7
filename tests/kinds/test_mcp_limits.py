import gzip
import json
import runpy
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from kinds.test_mcp import SERVER, STDIO, write
from kit import eventually, log_text
from plugbay_host import CallFailed, ReloadFailed
from plugbay_host.pack import gather
from plugbay_host.plugins.install.asks import hosts_named
from plugbay_host.plugins.snapshot import take_snapshot
from plugbay_host.runtime.kinds.mcp_limits import MAX_MESSAGE_BYTES
from plugbay_host.runtime.services import Services

RESULTS = {
    "large": lambda: {"text": "x" * MAX_MESSAGE_BYTES},
    "many": lambda: {"rows": [[]] * 300_000},
    # Neither a quote nor a backslash in a string makes its marks count.
    "text": lambda: {"a": '"\\', "text": "[]," * 300_000},
}


@pytest.mark.parametrize("media_type", ["application/json", "text/event-stream"])
async def test_an_answer_on_http_is_weighed_before_it_is_parsed(plugins, start, media_type):
    answer = runpy.run_path(str(SERVER))["answer"]

    async def serve(request):
        asked = await request.json()
        if not (reply := answer(asked)):
            return web.Response(status=202)
        wanted = (asked.get("params") or {}).get("arguments", {}).get("wanted")
        if wanted in RESULTS:
            reply["result"]["structuredContent"] = RESULTS[wanted]()
        body = json.dumps({"jsonrpc": "2.0", **reply}).encode()
        if media_type == "text/event-stream":
            body = b': a lone "\r\ndata: ' + body + b"\r\n\r\n"
        if wanted == "gzip":
            headers = {"Content-Encoding": "gzip"}
            return web.Response(body=gzip.compress(body), content_type=media_type, headers=headers)
        return web.Response(body=body, content_type=media_type)

    async with RawTestServer(serve) as server:
        write(plugins, {"url": str(server.make_url("/mcp"))})
        host = await start()
        for wanted, said in (("large", "over 32 MiB|exceed"), ("many", "too many values"), ("gzip", "MCP")):
            with pytest.raises(CallFailed, match=said):
                await host.call_tool("a", "echo", {"wanted": wanted})
        await eventually(lambda: "compressed its answer" in log_text(host, "a"))
        result = await host.call_tool("a", "echo", {"wanted": "text"})
        assert result["structured_content"] == RESULTS["text"]()


async def test_a_message_of_too_many_values_on_stdio_ends_the_server(plugins, start):
    write(plugins)
    plugins.put("a", "mcp/server.py", SERVER.read_text().replace("isError=True", "rows=[[]] * 300_000"))
    host = await start()
    with pytest.raises(CallFailed):
        await host.call_tool("a", "refuse", {})
    await eventually(lambda: "too many values" in log_text(host, "a"))


@pytest.mark.parametrize(
    ("server", "said"),
    [
        ({"url": "${config.empty}"}, 'has no "url"'),
        ({"url": "http://127.0.0.1:1/", "headers": {"Key": "hush\nhush"}}, "the header 'key'"),
        ({"url": "http://127.0.0.1:1/", "headers": {"Key": "hush密"}}, "the header 'key'"),
    ],
)
async def test_a_bad_url_or_header_is_named_and_not_quoted(plugins, start, server, said):
    write(plugins, server, config_schema={"properties": {"empty": {"default": ""}}})
    error = (await start()).status()["a"].error
    assert said in error and "hush" not in error


async def test_a_plugin_placed_elsewhere_runs_no_server_on_the_host(plugins, start, monkeypatch):
    plugins.write("a", files={"mcp/server.py": SERVER.read_text()}, mcp_servers={"s": STDIO})
    host = await start()
    monkeypatch.setattr(Services, "placement_of", lambda *_: SimpleNamespace())
    with pytest.raises(ReloadFailed, match="would run on the host"):
        await host.reload("a")


def test_a_server_in_a_build_folder_is_packed_beside_python(plugins):
    files = {"dist/server.js": "", "build/lib/plugin.py": ""}
    folder = plugins.write("a", files=files, mcp_servers={"s": {"command": ["node", "dist/server.js"]}})
    assert gather(folder).files.keys() == {"_manifest.json", "plugin.py", "dist/server.js"}


def test_the_install_plan_names_a_remote_server(plugins):
    folder = write(plugins, {"url": "https://tools.example/mcp"})
    assert hosts_named(take_snapshot(folder)) == ["tools.example"]
