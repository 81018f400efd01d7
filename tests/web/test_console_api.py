import asyncio

from chat.mock_gateway import ECHO, Gateway
from plugbay_host import Host
from plugbay_host.operations import series
from plugbay_host.routing.tools import Requester
from plugbay_host.runtime.trace import MAX_STEPS, Step, Traces
from web.served import audited, ok, served

TOOLS = """
@Tool("ping", description="Answers")
async def ping(self, **_): return "pong"

@Tool("revive")
async def revive(self, **_): return await self.ctx.component.enable_component("ping", "TOOL")

@HomeCard("late", "Late", "text", link_url="javascript:void 0", order=2)
def late(self): pass

@HomeCard("early", "早", link_url="https://example.test/", order=1)
def early(self): pass
"""

HOOKS = """
@HookHandler("chat.receive.before_process", name="a_looks")
async def looks(self, **kwargs): return {"modified_kwargs": kwargs}

@HookHandler("chat.receive.before_process", name="b_edits")
async def edits(self, message, **_):
    text = message["raw_message"][0]
    if text["data"] == "spam":
        return {"action": "abort"}
    text["data"] = text["data"].replace("colour", "color")
    return {"modified_kwargs": {"message": message}}

@HookHandler("send_service.before_send", name="sends")
async def sends(self, **_): raise ValueError("no good")
"""


async def test_the_overview_has_figures_gateways_and_cards(start, plugins, monkeypatch):
    monkeypatch.setattr(series, "STEP_SECONDS", 0.05)
    plugins.write("t.tools", TOOLS, files={"README.md": "\ufeff# 你好"})
    gateway = Gateway(plugins)
    gateway.host = host = await start()
    async with served(host) as api, asyncio.timeout(30):
        while True:
            await ok(api.post("/plugins/t.tools/tools/ping"))
            overview = await ok(api.get("/overview"))
            if any(overview["plugins"][0]["series"]["calls_per_second"]):
                break
        assert overview["plugins"][0]["status"]["calls"] > 0
        assert [(g["name"], g["ready"], g["account_id"]) for g in overview["gateways"]] == [
            ("wire", True, "10001")
        ]
        await gateway.ctx("gateway.update_state", "wire", ready=False)
        assert not (await ok(api.get("/overview")))["gateways"][0]["ready"]
        cards = await ok(api.get("/cards"))
        assert [(c["title"], c["link_url"]) for c in cards] == [("早", "https://example.test/"), ("Late", "")]
        assert await ok(api.get("/plugins/t.tools/readme")) == {"markdown": "# 你好"}
        assert (await ok(api.get("/plugins/t.tools/about")))["author"] == "Plugbay"


async def test_a_switch_outlasts_the_plugin_a_reload_and_a_restart(plugins, new_host):
    async def is_on(api):
        return (await api.post("/plugins/t.tools/tools/ping")).status_code == 200

    plugins.write("t.tools", TOOLS)
    switch = "/plugins/t.tools/components/TOOL/ping"
    async with new_host() as host, served(host) as api:
        assert (await ok(api.put(switch, json={"enabled": False})))["set_by_operator"]
        assert "operator" in (await api.post("/plugins/t.tools/tools/revive")).text
        assert not await is_on(api)
        await host.reload("t.tools")
        assert not await is_on(api)
    async with new_host() as host, served(host) as api:
        assert not await is_on(api)
        assert not (await ok(api.put(switch, json={"enabled": True})))["set_by_operator"]
        assert await is_on(api)


async def test_the_timeline_says_why_a_swap_failed(start, plugins):
    plugins.write("t.tools", TOOLS)
    async with served(await start()) as api:
        plugins.write("t.tools", 'async def on_load(self): raise ValueError("no good")')
        assert (await api.post("/plugins/t.tools/reload")).status_code == 409
        await ok(api.post("/plugins/t.tools/disable"))
        timeline = await ok(api.get("/plugins/t.tools/timeline"))
        assert [(each["kind"], each["generation"]) for each in timeline] == [
            ("disabled", None),
            ("load_failed", 2),
            ("serving", 1),
        ]
        assert "no good" in timeline[1]["reason"]
        disabled, reloaded = await ok(api.get("/audit?plugin=t.tools"))
        assert (disabled["error"], reloaded["action"]) == (None, "reload")
        assert "no good" in reloaded["error"]


async def test_a_tool_rule_applies_at_once_and_spares_the_comments(start, plugins):
    plugins.write("t.tools", TOOLS)
    original = '\ufeff# 我的设置\r\n[bot]\r\nnickname = "Bay"  # short\r\n'.encode()
    (file := plugins.home / "plugbay.toml").write_bytes(original)
    host = await start()
    async with served(host) as api:
        policy = await ok(api.put("/plugins/t.tools/tool-policy/ping", json={"policy": "forbid"}))
        assert {tool["name"]: tool["policy"] for tool in policy["tools"]} == {
            "ping": "forbid",
            "revive": "allow",
        }
        assert not (await host.tools.run("ping", {}, Requester())).success
        assert file.read_bytes().startswith(original)
        assert Host(plugins.home).settings.for_plugin("t.tools").tools["ping"].policy == "forbid"
        assert (await api.put("/plugins/t.tools/tool-policy/pong", json={})).status_code == 404
        await ok(api.put("/plugins/t.tools/tool-policy/ping", json={}))
        assert (await host.tools.run("ping", {}, Requester())).success
        assert file.read_bytes().strip() == original.strip()
        assert (await audited(api))[0] == ("api", "set_tool_rule", "t.tools", 'ping: {"policy":"forbid"}')


async def test_a_trace_shows_who_ran_changed_and_stopped(start, plugins):
    plugins.write("t.echo", ECHO)
    plugins.write("t.hooks", HOOKS)
    host = await start()
    await host.reload("t.echo")
    async with served(host) as api:

        async def trace_of(text):
            said = await ok(api.post("/chat/messages", json={"text": text}))
            return await ok(api.get(f"/traces/{said['trace']}"))

        steps = (await trace_of("/echo colour"))["steps"]
        assert [(s["name"], s["generation"], s["depth"], s["changed"], s["stopped"]) for s in steps] == [
            ("a_looks", 1, 0, [], False),
            ("b_edits", 1, 0, ["message"], False),
            ("echo", 2, 0, [], True),
            ("sends", 1, 1, [], False),
        ]
        assert "no good" in steps[3]["error"]
        assert all(step["duration_ms"] > 0 for step in steps)
        spam = await trace_of("spam")
        assert (spam["stopped_at"], spam["steps"][-1]["stopped"]) == ("chat.receive.before_process", True)
        assert [each["text"] for each in await ok(api.get("/traces"))] == ["spam", "/echo colour"]
        assert len(await ok(api.get("/traces?plugin=t.echo"))) == 1


def test_traces_are_bounded():
    traces, user = Traces(), {"user_id": "1", "user_nickname": ""}
    message = {"message_id": "1", "session_id": "1", "platform": "qq", "message_info": {"user_info": user}}
    for _ in range(1000):
        trace = traces.begin(message | {"raw_message": [{"type": "text", "data": "x" * 10_000}]})
    for _ in range(MAX_STEPS + 5):
        trace.add(Step("TOOL", "ping", None, None, None, 0, 0))
    assert (len(traces.recent), len(trace.text), len(trace.steps), trace.steps_left_out) == (200, 500, 200, 5)
