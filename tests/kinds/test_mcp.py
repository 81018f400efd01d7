import asyncio
import json
import runpy
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from kit import eventually, is_alive, log_text
from other_kinds import LIBRARIES, copy_example, edit, fetched, install
from plugbay_host import CallFailed, ReloadFailed
from plugbay_host.check import check_plugin
from plugbay_host.plugins.kinds import manifest_of
from plugbay_host.plugins.manifest import ManifestError
from plugbay_host.plugins.snapshot import take_snapshot
from plugbay_host.routing.tools import Requester

SERVER = Path(__file__).with_name("mcp_server.py")
STDIO = {"command": ["python", "mcp/server.py"]}
OPEN = {"Authorization": "Bearer open"}
OWN_HTTP = {"command": [*STDIO["command"], "${port}"], "url": "http://127.0.0.1:${port}/mcp", "headers": OPEN}
OFFICIAL = """
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("test")

def add(a: int, b: int) -> int:
    return a + b

@server.tool()
async def learn(ctx: Context) -> None:
    server.add_tool(add)
    await ctx.notify_tools_changed()

server.run()
"""


def write(plugins, server=STDIO, **fields):
    plugins.put("a", "_manifest.json", json.dumps({"id": "a", "mcp_servers": {"s": server}} | fields))
    plugins.put("a", "mcp/server.py", SERVER.read_text())
    return plugins.folder("a")


def use_fetched_wheels(plugins):
    plugins.settings(
        f"[packages]\noffline = true\nwheels = [{json.dumps(str(fetched(LIBRARIES / 'wheels')))}]"
    )


async def seen(host, tool="echo", **arguments):
    return (await host.call_tool("a", tool, arguments))["structured_content"]


def tools(host, plugin_id="a"):
    return {name for _, name in host.fleet[plugin_id].current.components}


@contextmanager
def remote_server(port=0):
    with ThreadingHTTPServer(("127.0.0.1", port), runpy.run_path(str(SERVER))["Handler"]) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


async def test_a_server_from_pypi_installs_serves_reloads_and_survives_a_broken_edit(
    plugins, start, tmp_path
):
    use_fetched_wheels(plugins)
    host = await start()
    folder = Path((await install(host, copy_example("clock_mcp", tmp_path))).folder)
    assert tools(host, "example.clock") == {"get_current_time", "convert_time"}
    asked = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Shanghai"}
    assert "T20:00:00+08:00" in (await host.tools.run("convert_time", asked, Requester(user_id="7"))).text
    refused = await host.tools.run("get_current_time", {"timezone": "Mars/Base"}, Requester())
    assert not refused.success and "Mars/Base" in refused.text

    edit(folder / "_manifest.json", '{"command"', '{"prefix": "clock_", "command"')
    await host.reload("example.clock")
    edit(folder / "_manifest.json", '"mcp_server_time"', '"mcp_server_tim"')
    with pytest.raises(ReloadFailed, match=r"(?s)MCP server time exited with code 1.*No module named"):
        await host.reload("example.clock")
    assert (await host.call_tool("example.clock", "clock_convert_time", asked))["success"]


async def test_a_server_on_the_official_library_announces_a_new_tool(plugins, start):
    use_fetched_wheels(plugins)
    body = '@Tool("own", description="Its own")\nasync def own(self): return "mine"'
    files = {"mcp/server.py": OFFICIAL, "requirements.txt": "mcp"}
    plugins.write("a", body, files=files, mcp_servers={"s": STDIO})
    host = await start()
    await host.call_tool("a", "learn", {})
    await eventually(lambda: tools(host) == {"own", "learn", "add"}, timeout=10)
    assert await seen(host, "add", a=1, b=2) == {"result": 3}
    assert await host.call_tool("a", "own", {}) == "mine"


async def test_pages_results_context_and_a_changed_list(plugins, start):
    write(plugins)
    plugins.settings("")
    host = await start()
    assert len(tools(host)) == 11
    assert host.status()["a"].pid is None
    assert "A banner" in log_text(host, "a")
    assert (await seen(host, text="你好", user_id="7", stream_id="s"))["arguments"] == {"text": "你好"}
    assert (await seen(host, "whose", user_id="7", stream_id="s"))["arguments"] == {"user_id": "7"}
    assert await host.call_tool("a", "refuse", {}) == {"success": False, "content": "No such city."}
    picture = await host.tools.run("picture", {}, Requester())
    assert picture.items == [{"content_type": "image", "mime_type": "image/png", "data": "iVBORw0KGgo="}]
    assert (await host.call_tool("a", "read", {"path": str(plugins.home / "plugbay.toml")}))[
        "content"
    ] == "denied"

    await host.call_tool("a", "learn", {})
    await eventually(lambda: "learnt" in tools(host))
    assert (await host.tools.run("learnt", {}, Requester())).success


async def test_a_swap_loses_no_call_and_no_state_that_the_server_saves_on_exit(plugins, start):
    folder = write(plugins)
    host = await start()
    old = (await seen(host))["pid"]
    edit(folder / "mcp/server.py", '"v1"', '"v2"')
    swap, counts = asyncio.create_task(host.reload("a")), []
    while not swap.done() or len(counts) < 2:
        counts.append(int((await host.call_tool("a", "count", {}))["content"]))
    await swap
    assert counts == list(range(1, len(counts) + 1))
    assert (await seen(host))["version"] == "v2"
    assert not is_alive(old)
    await host.fleet["a"].rollback()
    assert (await seen(host))["version"] == "v1"


@pytest.mark.parametrize(
    ("tool", "why"), [("die", "exited with code 1"), ("hang", "did not answer"), ("grow", "limits.memory_mb")]
)
async def test_a_server_that_dies_hangs_or_swells_is_replaced(plugins, start, tool, why):
    write(plugins)
    plugins.settings("[limits]\nblocked_warning = 0.5\nblocked_timeout = 1\nmemory_mb = 64")
    host = await start()
    old = (await seen(host))["pid"]
    await asyncio.gather(host.fleet["a"].invoke("TOOL", tool, {}, 0.3), return_exceptions=True)
    await eventually(lambda: host.status()["a"].restarts)
    assert why in log_text(host, "a")
    assert (await seen(host))["pid"] != old
    assert not is_alive(old)


async def test_a_server_that_outlives_its_input_is_told_to_end(plugins, start, monkeypatch):
    monkeypatch.setattr("plugbay_host.runtime.kinds.programs._EXIT_GRACE", 0)
    monkeypatch.setattr("plugbay_host.runtime.kinds.programs._TERM_GRACE", 30)
    server = write(plugins) / "mcp" / "server.py"
    on_signal = "import signal; signal.signal(15, lambda *_: sys.exit(COUNT.write_text('told')))"
    edit(server, "COUNT.write_text(str(count))", "while True: time.sleep(0.01)")
    edit(server, "ballast = []", on_signal)
    host = await start()
    await host.disable("a")
    assert (plugins.data("a") / "count").read_text() == "told"


async def test_beside_code_with_a_setting_that_restarts_it(plugins, start):
    body = """
    def get_default_config(self): return {"api": {"key": "one"}}
    @Tool("own", description="Its own")
    async def own(self): return "mine"
    """
    server = {"command": "python", "args": ["mcp/server.py"], "env": {"KEY": "${config.api.key}"}}
    files = {"mcp/server.py": SERVER.read_text(), "mcp/words.txt": "", "state.json": ""}
    folder = plugins.write("a", body, files=files, mcp_servers={"s": server})
    assert take_snapshot(folder).sources.keys() == {"plugin.py", "mcp/server.py", "mcp/words.txt"}
    host = await start()
    before = await seen(host)
    assert (await host.call_tool("a", "own", {}), before["key"]) == ("mine", "one")
    with pytest.raises(CallFailed, match="did not finish"):
        await host.fleet["a"].invoke("TOOL", "ignore", {}, 0.05)
    assert await seen(host) == before

    edit(folder / "config.toml", "one", "two")
    host.fleet["a"].config_changed()
    async with asyncio.timeout(30):
        while (now := await seen(host))["key"] != "two":
            pass
    edit(folder / "plugin.py", '"own"', '"echo"')
    with pytest.raises(ReloadFailed, match="both bring a tool 'echo'"):
        await host.reload("a")
    edit(folder / "plugin.py", '"echo"', '"own"')
    edit(folder / "plugin.py", "async def on_load(self): pass", "async def on_load(self): 1 / 0")
    with pytest.raises(ReloadFailed, match="ZeroDivisionError"):
        await host.reload("a")
    after = await seen(host)
    assert after["key"] == "two" and not is_alive(now["pid"])
    await host.fleet["a"].disable()
    assert not is_alive(after["pid"])


async def test_a_server_of_its_own_on_http(plugins, start):
    folder = write(plugins, OWN_HTTP)
    host = await start()
    old = (await seen(host))["pid"]
    edit(folder / "mcp/server.py", '"v1"', '"v2"')
    await host.reload("a")
    assert (await seen(host))["version"] == "v2"
    assert not is_alive(old)


async def test_a_hung_server_on_http_is_replaced_though_it_never_ends_its_session(plugins, start):
    server = write(plugins, OWN_HTTP) / "mcp" / "server.py"
    edit(server, "ThreadingHTTPServer((", "__import__('socketserver').TCPServer((")
    plugins.settings("[limits]\nblocked_warning = 0.5\nblocked_timeout = 1")
    host = await start()
    await asyncio.gather(host.fleet["a"].invoke("TOOL", "hang", {}, 0.3), return_exceptions=True)
    await eventually(lambda: host.status()["a"].restarts)
    assert "did not answer" in log_text(host, "a")


async def test_a_session_that_the_server_has_forgotten_costs_no_call_and_no_restart(plugins, start):
    write(plugins, OWN_HTTP)
    host = await start()
    before = await seen(host, forget=True)
    counted = await asyncio.gather(*(host.call_tool("a", "count") for _ in range(3)))
    assert sorted(each["content"] for each in counted) == ["1", "2", "3"]
    assert ((await seen(host))["pid"], host.status()["a"].restarts) == (before["pid"], 0)


async def test_a_remote_server_may_go_away_and_come_back(plugins, start):
    with remote_server() as port:
        folder = write(plugins, {"url": f"http://127.0.0.1:{port}/mcp", "headers": OPEN})
        host = await start()
        assert (await seen(host))["version"] == "v1"
        edit(folder / "_manifest.json", "Bearer open", "Bearer shut")
        with pytest.raises(ReloadFailed, match="the MCP server s answered 401"):
            await host.reload("a")
    for _ in range(2):
        with pytest.raises(CallFailed, match="out of reach"):
            await seen(host)
    with remote_server(port):
        assert (await seen(host))["version"] == "v1"
    assert host.status()["a"].restarts == 0


@pytest.mark.parametrize(
    ("server", "said"),
    [
        ({"command": ["no-such-program"]}, "'no-such-program' cannot be run"),
        (STDIO | {"env": {"KEY": "${config.key}"}}, "uses ${config.key}, which is not set"),
    ],
)
async def test_check_says_what_is_wrong(plugins, server, said):
    assert said in "".join(each.message for each in (await check_plugin(write(plugins, server))).problems)


async def test_a_server_that_never_answers_fails_the_load(plugins, start):
    write(plugins, {"command": ["sleep", "1000"]})
    plugins.settings("[runtime]\nload_timeout = 0.5")
    status = (await start()).status()["a"]
    assert status.state == "failed" and "runtime.load_timeout" in status.error


@pytest.mark.parametrize(
    "server", [{}, {"url": "file:///a"}, STDIO | {"url": "http://a/"}, STDIO | {"envs": {}}]
)
def test_a_bad_entry_names_its_field(plugins, server):
    with pytest.raises(ManifestError, match=r"_manifest.json: mcp_servers.s"):
        manifest_of(write(plugins, server))
