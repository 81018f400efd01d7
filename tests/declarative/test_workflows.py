import asyncio
import json

import pytest

from agent.prompts import said, texts
from chat.mock_gateway import GROUP
from command_line import running
from declarative.writing import edit, flows, graph, put
from kit import Plugins, eventually
from plugbay_host import CallFailed, ReloadFailed
from plugbay_host.store import runs
from web.served import audited, ok, served

ON_GO = ("start", "trigger", {"pattern": r"^/go ?(?P<what>.*)"})
ASK, SEND = ("ask", "llm", {"prompt": "Think."}), ("post", "send", {})
SHOUT = """
@Tool()
async def shout(self, text: str, times: int) -> str:
    "Say it louder."
    return text.upper() * times
"""


async def test_a_workflow_is_installed_run_reloaded_and_its_runs_are_kept(bot, model, plugins, install):
    host = await bot()
    plan = await install(host, "digest")
    assert plan.asks.capabilities == ["llm.generate", "message.build_readable", "send.text"]
    model.call("wait").reply("Cake was had.").reply("More cake.").fail(500)
    await host.chat.say("We had cake today")
    assert texts(await host.chat.say("/digest"))[0].endswith(":\nCake was had.")
    assert "We had cake today" in said(model.requests[-1])

    edit(plugins, "digest", "manifest.json", "Digest of", "News of")
    await host.reload("digest")
    edit(plugins, "digest", "manifest.json", '"to": "post"', '"to": "pots"')
    with pytest.raises(ReloadFailed, match=r"edges\.1\.to: no node has the id 'pots'"):
        await host.reload("digest")
    assert texts(await host.chat.say("/digest"))[0].startswith("News of 2")
    assert "Step sum" in (await host.chat.say("/digest")).error

    async with served(host) as api:
        [listed] = await ok(api.get("/workflows"))
        history = await ok(api.get("/workflows/digest/digest/runs"))
        assert (await api.get("/workflows/digest/other/runs")).status_code == 409
        model.reply("By hand.")
        assert (await ok(api.post("/workflows/digest/digest/runs")))["steps"][0]["output"] == "By hand."
        assert ("run_workflow", "digest", "digest") in [entry[1:] for entry in await audited(api)]
    assert [(run["state"], run["generation"]) for run in history] == [
        ("failed", 2),
        ("succeeded", 2),
        ("succeeded", 1),
    ]
    assert listed["last_run"] == history[0] and "It broke" in history[0]["error"]


async def test_a_summary_without_a_send_step_ends_in_the_history(bot, model, plugins):
    document = flows(
        ("start", "trigger", {"every": "50ms"}), ("sum", "llm", {"prompt": "总结今天"}), permissions=[]
    )
    document["config"]["workflow"]["templates"][0]["template"]["nodes"][1]["action"] = "summarize"
    put(plugins, document)
    model.default = "好。"
    host = await bot()
    await host.chat.say("吃了蛋糕")
    await eventually(lambda: any("总结今天" in said(r) and "吃了蛋糕" in said(r) for r in model.requests))
    await host.run_job("sample", "flow")
    done = [run for run in await host.declarative.workflows.history("sample", "flow") if run.steps]
    assert (done[0].trigger, done[0].steps[0].output) == ("schedule", "好。")


async def test_a_schedule_runs_for_subscribers_within_the_plugins_limits(bot, plugins, gateway):
    put(plugins, flows(("start", "trigger", {"cron": "0 8 1 1 *"}), ("post", "send", {"text": "Morning."})))
    host = await bot('[bot]\noperators = ["qq:1"]\n[limits]\nproactive_per_hour = 1')
    await gateway.say("/subscribe flow", user="2")
    assert "Only an operator" in (await gateway.replies(1))[0]
    await gateway.say("/subscribe sample.flow", user="1")
    await gateway.replies(2)
    await host.run_job("sample", "flow")
    with pytest.raises(CallFailed, match="proactive_per_hour"):
        await host.run_job("sample", "flow")
    assert gateway.texts()[1:] == ["This chat now gets sample.flow.", "Morning."]
    assert {run.chat for run in await host.declarative.workflows.history("sample", "flow")} == {GROUP}


@pytest.mark.parametrize("rule", ["", 'policy = "forbid"', "operator_only = true"])
async def test_steps_run_in_the_graphs_order_and_a_tool_is_under_its_rules(bot, model, plugins, rule):
    loud = ("loud", "tool", {"tool": "shout", "arguments": {"text": "{{match.what}}", "times": 2}})
    edges = [("ask", "post"), ("loud", "post"), ("start", "ask"), ("start", "loud")]
    plugins.write(
        "acme.tools", SHOUT, workflows=[{"id": "go", "template": graph(SEND, loud, ASK, ON_GO, edges=edges)}]
    )
    host = await bot(f'[plugins."acme.tools".tools.shout]\n{rule}')
    model.reply("Hm.")
    outcome = await host.chat.say("/go {{date}}")
    if rule:
        assert "There is no tool 'shout'" in outcome.error and outcome.replies == []
    else:
        assert texts(outcome) == ["Hm.\n\n{{DATE}}{{DATE}}"]
        assert said(model.requests[0]) == "Think.\n\n/go {{date}}"


async def test_a_step_needs_its_capability_and_a_new_one_waits_for_approval(bot, plugins):
    declared = [{"id": "go", "template": graph(ON_GO, ASK)}]
    plugins.write("acme.mute", capabilities=[], workflows=declared)
    put(plugins, flows(ON_GO, SEND))
    host = await bot()
    assert "workflows.0: needs 'llm.generate'" in host.status()["acme.mute"].error
    put(plugins, flows(ON_GO, ASK, SEND))
    with pytest.raises(ReloadFailed, match=r"more than it was granted: llm\.generate"):
        await host.reload("sample")


async def test_a_run_outlasts_a_swap_but_not_a_disable(bot, model, plugins):
    put(plugins, flows(ON_GO, ASK, ("post", "send", {"text": "old {{input}}"})))
    host = await bot()
    gates = asyncio.Queue()

    async def hold(request):
        await gates.put(gate := asyncio.Event())
        await gate.wait()
        return await model.reply("thought")._script.pop()(request)

    model.step(hold).step(hold)
    first, gate = asyncio.create_task(host.chat.say("/go")), await gates.get()
    put(plugins, flows(ON_GO, ASK, ("post", "send", {"text": "new {{input}}"})))
    await host.reload("sample")
    gate.set()
    assert texts(await first) == ["old thought"]
    second, gate = asyncio.create_task(host.chat.say("/go")), await gates.get()
    await host.disable("sample")
    gate.set()
    assert (await second).replies == [] and "has been stopped" in (await second).error


async def test_keywords_may_leave_the_message_to_the_agent(bot, model, plugins):
    trigger = ("start", "trigger", {"keywords": ["c++", "早安"], "consume": False})
    put(plugins, flows(trigger, ("post", "send", {"text": "Hi {{user}}"})))
    host = await bot()
    model.reply("Agent.")
    assert texts(await host.chat.say("I like C++")) == ["Hi Operator", "Agent."]


async def test_history_is_bounded_and_outlasts_a_restart(plugins, model, monkeypatch, new_host):
    monkeypatch.setattr(runs, "KEPT_RUNS", 3)
    plugins.settings(model.settings())
    put(plugins, flows(ASK, SEND))
    async with new_host() as host:
        for number in range(4):
            model.reply(str(number) * 3000)
            await host.declarative.workflows.run("sample", "flow")
        model.hang()
        unfinished = asyncio.create_task(host.declarative.workflows.run("sample", "flow"))
        await model.received(5)
        unfinished.cancel()
        await asyncio.wait([unfinished])
    async with new_host() as host:
        cut_short, *others = await host.declarative.workflows.history("sample", "flow")
    assert cut_short.state == "interrupted"
    assert [run.steps[0].output for run in others] == ["3" * 2000, "2" * 2000]


def test_the_command_lists_runs_and_shows_them(tmp_path):
    put(Plugins(tmp_path), flows(("post", "send", {"text": "Got {{input}}"})))
    with running(tmp_path) as daemon:
        assert "Got 你好" in daemon("workflows", "sample", "flow", "--run", "--message", "你好").stdout
        assert "by hand" in daemon("workflows").stdout
        assert "succeeded" in daemon("workflows", "sample", "flow").stdout
        assert json.loads(daemon("workflows", "sample", "flow", "--json").stdout)[0]["trigger"] == "operator"
        assert "It has: flow" in daemon("workflows", "sample", "flwo", status=1).stderr


async def test_code_calls_a_plugins_tool_but_not_the_agents_own(bot, plugins, gateway):
    plugins.write("acme.tools", SHOUT)
    await bot()
    assert (await gateway.ctx("tool.call", "shout", {"text": "a", "times": 2}))["content"] == "AA"
    assert "required" in (await gateway.ctx("tool.call", "shout"))["error"]
    assert "agent's own" in (await gateway.ctx("tool.call", "search_memory", {"query": "a"}))["error"]
    assert "no chat" in (await gateway.ctx("tool.call", "shout", {}, "nowhere"))["error"]
