from datetime import datetime

import pytest

from plugbay_host.models.items import from_prompt
from plugbay_host.store.database import Database
from plugbay_host.store.statistics import Statistics


def sums(series):
    return {series["labels_by_key"][key]: sum(values) for key, values in series["values_by_key"].items()}


async def test_statistics_come_from_what_happened(start, plugins, server, ask):
    server.default = "ok"
    more = "[llm.models.dear]\nprice_in = 1000\nprice_out = 2000"
    plugins.settings("agent.enabled = false\n" + server.settings(more))
    host = await start()

    def local(call):
        return ask(host, f"statistics.local.{call}")

    assert await local("models()") == []
    assert (await local("token_trend()"))["timestamps"] == []

    for _ in range(2):
        await ask(host, "llm.generate('hi', 'dear')")
        await host.chat.say("hello")
    await host.models.generate(from_prompt("hi"), task="planner", charged_to="agent")
    for tool in ("rare", "often", "often"):
        host.models.record_tool_call(tool)

    dear, mock = await local("models()")
    assert (dear["model_name"], dear["request_count"], dear["total_tokens"]) == ("dear", 2, 30)
    assert (dear["total_cost"], mock["total_cost"]) == (pytest.approx(0.04), 0)
    assert sums(await local("model_trend(metric='request', bucket='hour')")) == {"dear": 2, "mock": 1}
    assert sums(await local("model_trend(module_name='plugin')")) == {"dear": 30}
    assert sums(await local("token_trend(group_by='type')")) == {"plugin.t.user": 30, "agent": 15}
    tokens = await local("token_trend(days=10**15)")
    assert sums(tokens) == {
        "total_tokens": 45,
        "prompt_tokens": 30,
        "completion_tokens": 15,
        "request_count": 3,
    }
    assert (tokens["total"], tokens["source_count"]) == (45, 3)
    assert sums(await local("tool_trend(top_tools=1)")) == {"often": 2}
    assert (await local("message_trend()"))["total"] == 2
    assert 0 < sums(await local("online_time_trend()"))["online_hours"] < 1
    pies = (await local("token_distribution(group_by='module', top_items=1)"))["pies"]
    assert [pie["data"] for pie in pies] == [
        [{"name": "plugin", "value": 30}],
        [{"name": "plugin", "value": 2}],
    ]
    assert "should be one of" in (await local("token_trend(group_by='1; DROP TABLE x')"))["error"]
    assert (await local("tool_trend(days=0)"))["success"] is False


async def test_records_fall_into_local_hours(tmp_path):
    def at(hour, minute=0):
        return datetime(2030, 1, 1, hour, minute).timestamp()

    async with Database(tmp_path / "db") as database:
        await database.write("INSERT INTO online_time VALUES (?, ?)", (at(8), at(11, 15)))
        for when in (at(9), at(10) - 0.0001, at(12)):
            await database.write("INSERT INTO tool_calls VALUES (NULL, ?, 'f', '', 1)", (when,))
        statistics = Statistics(database)
        online = await statistics.online_hours(at(9, 30), "hour")
        calls = await statistics.tool_calls(at(9, 30), "hour", 5)
    assert [(point.timestamp[11:], point.value) for point in online] == [
        ("09:00:00", 0.5),
        ("10:00:00", 1.0),
        ("11:00:00", 0.25),
    ]
    assert sorted(point.timestamp for point in calls) == ["2030-01-01 09:00:00", "2030-01-01 12:00:00"]
