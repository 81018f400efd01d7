"""What the operator and the model are told of a tool."""

import pytest

from kit import eventually
from plugbay_host.routing.tool_results import read_result
from plugbay_host.routing.tools import HOST_ID
from plugbay_host.settings.agent import ToolRule


async def test_a_broken_schema_is_reported_at_load_and_once(start, plugins):
    plugins.write(
        "t.tools",
        """
        @Tool("plain", parameters={"x": {"type": "string"}})
        async def plain(self, **_): pass
        @Tool("bounded", parameters={"x": {"type": "integer", "minimum": 1}})
        async def bounded(self, **_): pass
        @Tool("broken", parameters={"x": {"type": "integer", "minimum": "one"}})
        async def broken(self, **_): pass
        """,
    )
    host = await start()
    [warning] = host.status()["t.tools"].warnings
    assert "'broken' is not offered" in warning and "minimum" in warning
    assert "broken" not in await host.tools.all()
    assert list(host.status()["t.tools"].warnings) == [warning]


async def test_a_new_rule_reaches_a_built_in_tool_at_once(start):
    host = await start()
    assert (await host.tools.all())["send_emoji"].policy == "allow"
    await host.operations.tool_rules.set(HOST_ID, "send_emoji", ToolRule(policy="forbid"))
    assert (await host.tools.all())["send_emoji"].policy == "forbid"


@pytest.mark.parametrize(
    ("value", "success", "text"),
    [
        ([False, True, True], True, "[false,true,true]"),
        ([False, "No luck"], False, "No luck"),
        ({"success": False, "message": "No luck", "error": "quota"}, False, "No luck\nquota"),
        ({"success": False, "message": "No luck", "error": "No luck"}, False, "No luck"),
    ],
)
def test_a_result_loses_nothing_that_the_model_needs(value, success, text):
    result = read_result(value)
    assert (result.success, result.text) == (success, text)


async def test_a_call_that_waits_for_an_operator_holds_up_no_other_chat(bot, plugins, model, gateway):
    plugins.write("t.tools", '@Tool("wipe")\nasync def wipe(self, **_): return "wiped"')
    host = await bot('[agent]\nmax_turns = 1\n[tools]\npolicy = "ask"')
    model.call("wipe").reply("Hello").reply("Done")
    await gateway.say("Wipe it", group=None, user="1")
    [asked] = await eventually(host.tools.confirmations.waiting)
    await gateway.say("Hi", group=None, user="2")
    assert await gateway.replies(1) == ["Hello"]
    host.tools.confirmations.answer(asked.id, allow=True)
    assert await gateway.replies(2) == ["Hello", "Done"]
