import asyncio
import json

import pytest

from agent.prompts import offered, texts, tool_answer
from chat.mock_gateway import GROUP
from kit import eventually, log_text
from plugbay_host.routing.schemas import BadSchema, problems, usable_schema
from plugbay_host.routing.tool_results import read_result
from plugbay_host.routing.tools import Requester
from plugbay_host.store.chats import ChatRecord

TOOLS = """
def ran(self, kwargs):
    (self.ctx.paths.data_dir / "ran").touch()
    return kwargs

@Tool("weather", "The weather in a city. 查询天气", parameters={"city": {"type": "string", "required": True}})
async def weather(self, **kwargs):
    return self.ran(kwargs)

@Tool("wipe", "Erases everything.")
async def wipe(self, **kwargs):
    self.ran(kwargs)
    return "wiped"
"""
IN_GROUP = Requester(ChatRecord("c1", "qq", group_id="7"), "42")


async def test_an_operator_only_tool_is_hidden_from_a_user_and_refused_before_the_plugin_runs(
    bot, plugins, gateway, model
):
    plugins.write("t.tools", TOOLS)
    await bot('[bot]\noperators = ["qq:1"]\n[plugins."t.tools".tools.wipe]\noperator_only = true')
    model.call("wipe").reply("I may not.").call("wipe").reply("Done.")

    await gateway.say("wipe it", user="42")
    await gateway.replies(1)
    assert "weather" in offered(model.requests[0]) and "wipe" not in offered(model.requests[0])
    assert "no tool 'wipe'" in tool_answer(model.requests[1])
    assert not (plugins.data("t.tools") / "ran").exists()

    await gateway.say("wipe it", user="1")
    await gateway.replies(2)
    assert "wipe" in offered(model.requests[2])
    assert tool_answer(model.requests[3]) == "wiped"


async def test_a_user_gains_no_rights_by_sharing_a_turn_with_an_operator(bot, plugins, gateway, model):
    plugins.write("t.tools", TOOLS.replace('everything."', 'everything.", permission="operator"'))
    host = await bot('[bot]\noperators = ["qq:1"]')
    heard = asyncio.Queue()
    host.chat.on_unconsumed = heard.put
    model.reply("one", held=True).reply("two")
    await gateway.say("hello", user="1")
    assert "wipe" in offered(await model.received(1))
    await gateway.say("wipe it", user="42")
    await gateway.say("nice day", user="1")
    await eventually(lambda: heard.qsize() == 3)
    model.release()
    assert "wipe" not in offered(await model.received(2))


async def test_bad_calls_are_explained_and_context_arguments_are_true(bot, plugins, gateway, model):
    plugins.write("t.tools", TOOLS)
    await bot()
    model.call("weather", "{oops").call("weather", {"city": 5})
    model.call("weather", {"city": "Oslo", "user_id": "1", "stream_id": "x", "is_local_operator": True})
    model.reply("It rains.")
    await gateway.say("weather?")
    assert await gateway.replies(1) == ["It rains."]
    assert "not a JSON object" in tool_answer(model.requests[1])
    assert "city: 5 is not of type 'string'" in tool_answer(model.requests[2])
    context = {"stream_id": GROUP, "chat_id": GROUP, "group_id": "123456", "platform": "qq", "user_id": "42"}
    assert json.loads(tool_answer(model.requests[3])) == {"city": "Oslo", **context}


async def test_deferred_tools_are_named_then_found_and_steps_are_capped(bot, plugins, model):
    plugins.write("t.tools", TOOLS)
    host = await bot("[agent]\nmax_tools = 1\nmax_steps = 3")
    model.call("tool_search", {"query": "今天天气"}).call("weather", {"city": "Oslo"}).call("wipe")
    outcome = await host.chat.say("weather?")
    first, second, last = map(offered, model.requests)
    assert "weather" not in first and "weather: The weather" in first["tool_search"]["description"]
    assert "weather" in second and "wipe" not in second
    assert set(last) == {"reply", "wait"}
    assert "3 steps" in outcome.error


async def test_ask_waits_for_an_operator_and_forbid_never_runs(start, plugins):
    plugins.write("t.tools", TOOLS)
    plugins.settings("""
        [tools]
        policy = "ask"
        [plugins."t.tools".tools]
        wipe.policy = "forbid"
        wether.policy = "allow"
    """)
    host = await start()
    assert "Did you mean 'weather'" in host.status()["t.tools"].warnings[0]
    assert not (await host.tools.run("wipe", {}, Requester(is_operator=True))).success
    for allow in (False, True):
        running = asyncio.create_task(host.tools.run("weather", {"city": "Oslo"}, IN_GROUP))
        [asked] = await eventually(host.tools.confirmations.waiting)
        assert (asked.arguments, asked.user_id) == ({"city": "Oslo"}, "42")
        assert not (plugins.data("t.tools") / "ran").exists()
        host.tools.confirmations.answer(asked.id, allow)
        assert (await running).success is allow


async def test_an_unanswered_confirmation_is_a_no(start, plugins):
    plugins.write("t.tools", TOOLS)
    plugins.settings('[tools]\npolicy = "ask"\nconfirm_timeout = 0.01')
    host = await start()
    assert "none came in time" in (await host.tools.run("wipe", {}, IN_GROUP)).text
    assert host.tools.confirmations.waiting() == []


async def test_names_scopes_and_broken_schemas(start, plugins):
    plugins.write("a.first", TOOLS)
    declarations = [
        'Tool("weather")',
        'Tool("reply")',
        'Tool("查询")',
        'Tool("secret", visibility="hidden")',
        'Tool("elsewhere", platforms="irc")',
        'Tool("private", chat_scope="private")',
        'Tool("broken", parameters={"x": {"$ref": "other.json"}})',
        'Action("wave", action_require=["only when greeted"], action_parameters={"hand": "which"})',
    ]
    body = (f"@{each}\nasync def t{n}(self, **kw): return kw\n" for n, each in enumerate(declarations))
    lists = (
        '@Tool("list", visibility="hidden")\nasync def l(self): return await self.ctx.tool.get_definitions()'
    )
    plugins.write("b.second", "".join(body) + lists)
    host = await start()
    tools = {t.name: t for t in await host.tools.offered(IN_GROUP) if t.plugin_id == "b.second"}
    assert [tool.declared_name for tool in tools.values()] == ["weather", "reply", "查询", "wave"]
    assert {"plugin_b_second_weather", "plugin_b_second_reply"} < tools.keys()
    assert all(name.isascii() for name in tools) and "only when greeted" in tools["wave"].description
    assert "'broken' is not offered" in str(host.status()["b.second"].warnings)
    for name in ("secret", "elsewhere", "private", "broken"):
        assert not (await host.tools.run(name, {}, IN_GROUP)).success
    waved = json.loads((await host.tools.run("wave", {"hand": "left"}, IN_GROUP, reasoning="why")).text)
    assert (waved["action_data"], waved["reasoning"]) == ({"hand": "left"}, "why")
    first = (await host.call_tool("b.second", "list"))[0]
    assert first["name"] == "weather" and first["definition"]["parameters_schema"]["required"] == ["city"]


async def test_hooks_change_or_block_a_call_and_its_result(bot, plugins, model):
    plugins.write("t.tools", TOOLS)
    plugins.write(
        "t.guard",
        """
        @HookHandler("tool.call.before")
        async def before(self, tool_name, **_):
            if tool_name == "wipe":
                return {"action": "abort", "modified_kwargs": {"abort_message": "Not today."}}
            return {"modified_kwargs": {"arguments": {"city": "Bergen"}}}

        @HookHandler("tool.call.after")
        async def after(self, arguments, **_):
            return {"modified_kwargs": {"content": arguments["city"], "success": "yes"}}

        @HookHandler("tool.result.before_store")
        async def store(self, content, **_):
            return {"modified_kwargs": {"content": content + "!"}}
        """,
    )
    host = await bot()
    model.call("wipe").call("weather", {"city": "Oslo"}).reply("ok")
    assert texts(await host.chat.say("go")) == ["ok"]
    assert [tool_answer(request) for request in model.requests[1:]] == ["Not today.!", "Bergen!"]
    assert "returned a str as `success`" in log_text(host, "t.guard")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, (True, "", False)),
        ((False, "no"), (False, "no", False)),
        ({"message": "hi", "stop_after_execution": True}, (True, "hi", True)),
        ({"success": False, "error": "x"}, (False, '{"success":false,"error":"x"}', False)),
        ({"content_items": [{"type": "image", "name": "a", "data": "AAAA"}]}, (True, "[image a]", False)),
    ],
)
def test_results(value, expected):
    result = read_result(value)
    assert (result.success, result.text, result.ends_turn) == expected


def test_schemas_are_mended_or_refused():
    slips = {"type": "object", "properties": {"type": {"type": "int", "required": True}}}
    assert usable_schema(slips)["properties"] == {"type": {"type": "integer"}}
    for bad in ({"$ref": "other.json"}, {"type": "whatever"}, {"default": b"x"}):
        with pytest.raises(BadSchema):
            usable_schema({"type": "object", "properties": {"x": bad}})


def test_no_schema_stalls_the_check(monkeypatch):
    monkeypatch.setattr("plugbay_host.routing.schemas.CHECK_SECONDS", 0.05)
    slow, text = "^(a|aa)+$", "a" * 80 + "!"
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}
    dialect = {"$schema": "http://json-schema.org/draft-07/schema#"}
    for schema in (
        {"properties": {text: {"pattern": slow} | dialect}},
        {"additionalProperties": False, "patternProperties": {slow: {}}},
        {"$defs": levels, "$ref": "#/$defs/d0"},
        {"$ref": "#"},
    ):
        [problem] = problems(usable_schema({"type": "object", **schema}), {text: text})
        assert "takes too long" in problem


async def test_a_name_that_the_model_invents_does_not_spoil_later_requests(bot, gateway, model):
    await bot()
    model.call("functions.天气").reply("I cannot.")
    await gateway.say("weather?")
    await gateway.replies(1)

    [call] = (call for message in model.requests[1]["messages"] for call in message.get("tool_calls", ()))
    assert call["function"]["name"] == "functions___"
    assert "no tool 'functions.天气'" in tool_answer(model.requests[1])
