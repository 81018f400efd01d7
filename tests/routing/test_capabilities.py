"""`ctx.api`, `ctx.config` and `ctx.component`, as a plugin sees them."""

import pytest

from plugbay_host import CallFailed

ASKS = """
@Tool("ask")
async def ask(self, code):
    result = eval(code, {**globals(), "self": self, "ctx": self.ctx})
    return await result if hasattr(result, "__await__") else result
"""
OFFERS = """
@API("add", public=True)
async def add(self, a, b): return a + b

@API("add", version="2", public=True)
async def add_two(self, a, b): return [a, b]

@API("fail", public=True)
async def fail(self): raise ValueError("no luck")

@API("secret")
async def secret(self): return "mine"
"""


@pytest.fixture
def ask():
    return lambda host, code, plugin_id="a.caller": host.call_tool(plugin_id, "ask", {"code": code})


async def test_an_api_is_found_by_name_version_and_visibility(plugins, start, ask):
    plugins.write("a.caller", ASKS)
    plugins.write("b.maths", ASKS + OFFERS)
    host = await start()

    assert await ask(host, "ctx.api.call('add', version='1', a=1, b=2)") == 3
    assert await ask(host, "ctx.api.call('b.maths.add@2', a=1, b=2)") == [1, 2]
    assert "b.maths.add@1, b.maths.add@2" in (await ask(host, "ctx.api.call('add', a=1, b=2)"))["error"]
    assert await ask(host, "ctx.api.call('fail')") == {"success": False, "error": "no luck"}
    assert (await ask(host, "ctx.api.call('secret')"))["success"] is False
    assert await ask(host, "ctx.api.get('secret')") is None
    assert await ask(host, "ctx.api.call('secret')", "b.maths") == "mine"
    listed = await ask(host, "ctx.api.list(plugin_id='b.maths')")
    assert [(api["name"], api["version"]) for api in listed] == [("add", "1"), ("add", "2"), ("fail", "1")]


async def test_dynamic_apis_belong_to_a_generation(plugins, start, ask):
    plugins.write("a.caller", ASKS)
    plugins.write("b.dynamic", ASKS)
    host = await start()
    for version in "12":
        answer = f"lambda **kw: ['v{version}', kw]"
        register = f"self.register_dynamic_api('who', {answer}, version='{version}', public=True)"
        await ask(host, register, "b.dynamic")
    assert await ask(host, "self.sync_dynamic_apis()", "b.dynamic") is True
    version, kwargs = await ask(host, "ctx.api.call('who@2', x=1)")
    assert (version, kwargs["x"], kwargs["__maibot_api_full_name__"]) == ("v2", 1, "b.dynamic.who")

    await ask(host, "self.unregister_dynamic_api('who', version='2')", "b.dynamic")
    await ask(host, "self.sync_dynamic_apis(offline_reason='retired')", "b.dynamic")
    assert await ask(host, "ctx.api.call('who@2')") == {"success": False, "error": "retired"}
    assert (await ask(host, "ctx.api.call('who')"))[0] == "v1"
    await host.reload("b.dynamic")
    assert await ask(host, "ctx.api.list()") == []


async def test_on_load_can_call_a_plugin_that_is_still_starting(plugins, start, ask):
    plugins.write(
        "a.caller", ASKS + "async def on_load(self): self.sum = await self.ctx.api.call('add@1', a=1, b=2)"
    )
    plugins.write("b.maths", OFFERS + "async def on_load(self): await asyncio.sleep(0.1)")
    assert await ask(await start(), "self.sum") == 3


async def test_calls_that_cause_themselves_are_cut_off(plugins, start, ask):
    plugins.write(
        "a.caller", ASKS + "@API('again')\nasync def again(self): return await self.ctx.api.call('again')"
    )
    assert "nested more than 32 deep" in (await ask(await start(), "self.again()"))["error"]


async def test_a_capability_must_be_declared_and_its_arguments_valid(plugins, start, ask):
    plugins.write("a.caller", ASKS, capabilities=["config.get"])
    host = await start()
    with pytest.raises(
        CallFailed, match=r"E_CAPABILITY_DENIED.*Add 'api\.list' to `capabilities` in .*_manifest"
    ):
        await ask(host, "ctx.api.list()")
    with pytest.raises(CallFailed, match="E_METHOD_NOT_ALLOWED"):
        await ask(host, "ctx.call_capability('no.such')")
    assert "key: Input should be a valid string" in (await ask(host, "ctx.config.get([])"))["error"]


async def test_config_shows_the_bot_and_ones_own_file_only(plugins, start, ask):
    plugins.settings('[bot]\nnickname = "Bay"\noperators = ["qq:1"]')
    plugins.write("a.caller", ASKS, files={"config.toml": "[mine]\nsize = 3"})
    plugins.write("b.other", files={"config.toml": "token = 'dummy'"})
    host = await start()
    expected = {
        "ctx.config.get('bot.nickname')": "Bay",
        "ctx.config.get('plugin.permission')": ["qq:1"],
        "ctx.config.get('mine.size')": 3,
        "ctx.config.get('runtime', 'hidden')": "hidden",
        "ctx.config.get_plugin()": {"mine": {"size": 3}},
        "ctx.config.get_all()": {"mine": {"size": 3}},
        "ctx.config.get_plugin('b.other')": {},
        "ctx.config.get_all(plugin_name='b.other')": {},
    }
    assert {code: await ask(host, code) for code in expected} == expected


async def test_only_a_manager_acts_on_other_plugins(plugins, start, ask):
    plugins.settings('plugins."c.manager".manager = true')
    off_at_load = "async def on_load(self): await self.ctx.component.disable_component('fail', 'api')"
    plugins.write("a.caller", ASKS)
    plugins.write("b.maths", OFFERS + off_at_load + "\nclass config_model(PluginConfigBase): size: int = 1")
    plugins.write("c.manager", ASKS)
    host = await start()

    assert await ask(host, "ctx.api.get('fail')") is None
    assert await ask(host, "ctx.component.list_loaded_plugins()") == ["a.caller", "b.maths", "c.manager"]
    info = await ask(host, "ctx.component.get_plugin_info('b.maths')")
    assert info["default_config"] == {"size": 1}
    assert list(info["config_schema"]["sections"]["general"]["fields"]) == ["size"]
    for code in ("enable_component('b.maths.fail', 'API')", "reload_plugin('b.maths')"):
        assert "manager = true" in (await ask(host, f"ctx.component.{code}"))["error"]
        assert await ask(host, f"ctx.component.{code}", "c.manager") == {"success": True}
    assert host.status()["b.maths"].generation == 2
