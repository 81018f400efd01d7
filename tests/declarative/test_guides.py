"""What the two guides say is held to the code."""

import re
from functools import reduce
from pathlib import Path

import pytest

import plugbay_sdk
from agent.prompts import texts
from command_line import EXAMPLES, plugbay
from declarative.writing import system_prompt
from plugbay_host.check import check_plugin
from plugbay_host.routing.hook_points import built_in_points

DOCS = Path(__file__).parents[2] / "docs"
PORTING = (DOCS / "porting.md").read_text(encoding="utf-8")
SERVER = """
import json, sys

acked = []
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    if "id" not in request:
        continue
    answer = {"error": {"code": -32601, "message": "No such method."}}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "demo", "version": "1"}}
        answer = {"result": {"protocolVersion": params["protocolVersion"], **about}}
    elif request["method"] == "tools/list":
        names = ("get_proactive_events", "acknowledge_events", "get_context")
        answer = {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names]}}
    elif request["method"] == "tools/call":
        acked += (params.get("arguments") or {}).get("ids", [])
        events = [{"event_id": "e1", "title": "Fire!"}]
        value = {"acked": acked} if params["name"] == "get_context" else events
        answer = {"result": {"content": [{"type": "text", "text": json.dumps(value)}]}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1]


def test_every_name_that_the_porting_guide_offers_exists():
    for call in re.findall(r"`ctx\.([\w.]+)`", PORTING):
        reduce(getattr, call.split("."), plugbay_sdk.PluginContext("guide"))
    assert set(re.findall(r"`@([A-Z]\w+)`", PORTING)) <= set(plugbay_sdk.__all__)
    points = {point.name: point for point in built_in_points(1) if point.fired}
    rows = re.findall(
        r"(?m)^\|[^|]+\| `((?:agent|maisaka|memory|chat|tool|send_service)\.[^|]+)\|([^|]*)\|$", PORTING
    )
    assert len(rows) == 16
    for named, payload in rows:
        for point in map(points.__getitem__, re.findall(r"[\w.]+", named)):
            assert set(re.findall(r"`(\w+)`", payload)) <= set(point.payload), point.name
            assert point.can_abort or "abort" not in payload


async def test_the_ported_hook_and_the_declared_kitchen_work(bot, model, plugins):
    plugins.put("clock", "plugin.py", first_block(PORTING, "python"))
    plugins.put(
        "kitchen", "_manifest.json", first_block((DOCS / "declarative.md").read_text("utf-8"), "json")
    )
    host = await bot()
    prompt = await system_prompt(host, model, "A recipe, please")
    assert re.search(r"It is \d\d:\d\d", prompt) and "in grams" in prompt
    model.reply("Soup.")
    assert texts(await host.chat.say("/dinner leeks")) == ["Tonight: Soup."]
    assert host.status()["acme.kitchen"].warnings == []


async def test_the_ported_manifest_polls_an_mcp_server(bot, model, plugins):
    plugins.put("demo", "_manifest.json", first_block(PORTING, "json"))
    plugins.put("demo", "mcp/run_mcp.py", SERVER)
    plugins.put("demo", "skills/fires/SKILL.md", "---\ndescription: About fires.\n---\nRun.")
    host = await bot()
    assert host.status()["demo"].error is None
    async with host.chat.listen() as heard:
        for source in ("alerts", "state"):
            await host.chat.say(f"/subscribe {source}")
            await host.run_job("demo", source)
        assert (await anext(heard))["processed_plain_text"] == "Fire!"
    prompt = await system_prompt(host, model, "hello")
    assert '{"acked": ["e1"]}' in prompt and "- fires: About fires." in prompt


@pytest.mark.parametrize("name", ["translator", "tutor", "digest", "handbook"])
async def test_check_finds_nothing_in_the_examples(name):
    assert (await check_plugin(EXAMPLES / "plugins" / name)).problems == []


def test_a_plugin_without_code_is_packed_and_installed_from_the_command_line(tmp_path):
    (home := tmp_path / "home").mkdir()
    plugbay(home, "pack", EXAMPLES / "plugins" / "tutor", "-o", tmp_path / "tutor.zip")
    assert "tutor 1.0.0 is installed" in plugbay(home, "install", tmp_path / "tutor.zip", "--yes").stdout
    plugbay(home, "config", "tutor", "chat.greeting", "你好")
    assert plugbay(home, "run", "--port", "0", "--chat", stdin="/persona tutor\n").stdout == "你好\n"
