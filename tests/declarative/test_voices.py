import pytest

from agent.prompts import texts
from command_line import copy_examples
from declarative.writing import edit, system_prompt
from kit import eventually
from plugbay_host import ReloadFailed


async def test_a_prompt_is_installed_triggered_reloaded_and_rolled_back(bot, model, plugins, install):
    host = await bot()
    assert (await install(host, "translator")).asks.capabilities == []
    assert host.status()["translator"].pid is None
    assert "note on tone" in await system_prompt(host, model, "Please TRANSLATE: bonjour")
    assert "note on tone" not in await system_prompt(host, model, "Thanks")

    edit(plugins, "translator", "manifest.json", "note on tone", "note on grammar")
    await host.reload("translator")
    edit(plugins, "translator", "manifest.json", '["translate", "翻译"]', "[]")
    with pytest.raises(ReloadFailed, match=r"config\.prompt\.trigger"):
        await host.reload("translator")
    assert "note on grammar" in await system_prompt(host, model, "帮我翻译一下")
    await host.rollback("translator")
    assert "note on tone" in await system_prompt(host, model, "翻译")
    await host.disable("translator")
    assert "note on" not in await system_prompt(host, model, "翻译")


async def test_a_trigger_counts_in_any_message_that_shares_the_turn(bot, model, plugins, gateway):
    copy_examples(plugins.home, "translator")
    host = await bot()
    model.reply("One.", held=True).reply("Two.")
    await gateway.say("hello", group=None)
    await model.received()
    heard = []

    async def note(message):
        heard.append(message)

    host.chat.on_unconsumed = note
    for text in ("translate this:", "bonjour"):
        await gateway.say(text, group=None)
    await eventually(lambda: len(heard) == 2)
    model.release()
    assert "note on tone" in (await model.received(2))["messages"][0]["content"]


async def test_the_operator_overrides_a_prompt_within_the_same_limits(start, model, plugins):
    copy_examples(plugins.home, "translator")
    plugins.settings(model.settings())
    host = await start(watch=True)
    plugin = host.fleet["translator"]
    plugins.put("translator", "config.toml", '[prompt]\ntrigger = ["traduire"]\n')
    await eventually(lambda: plugin.current.config.get("prompt"))
    plugins.put("translator", "config.toml", f'[prompt]\ntrigger = ["{"x" * 21}"]\n')
    assert "prompt.trigger" in await eventually(lambda: plugin.status().error)
    assert "note on tone" in await system_prompt(host, model, "traduire")
    assert "note on tone" not in await system_prompt(host, model, "translate")


async def test_a_persona_is_chosen_reloaded_and_kept_across_a_restart(model, plugins, install, new_host):
    plugins.settings(model.settings('[personality]\npersonality = "A pirate."'))
    async with new_host() as host:
        await install(host, "tutor")
        assert "A pirate." in await system_prompt(host, model, "hello")
        assert texts(await host.chat.say("/persona 英语老师")) == ["Hi! What shall we talk about today?"]
        assert "/persona tutor - Practise English (in use)" in texts(await host.chat.say("/persona"))[0]
        edit(plugins, "tutor", "manifest.json", "patiently", "strictly")
        await host.reload("tutor")
        edit(plugins, "tutor", "manifest.json", '"persona"', '"persnoa"')
        with pytest.raises(ReloadFailed, match=r"config\.chat\.persona"):
            await host.reload("tutor")
    async with new_host() as host:
        prompt = await system_prompt(host, model, "hello")
        assert "You are 英语老师.\nYou teach English strictly" in prompt and "pirate" not in prompt
        await host.chat.say("/persona off")
        assert "A pirate." in await system_prompt(host, model, "hello")


async def test_in_a_group_only_an_operator_chooses_and_a_purge_forgets(bot, model, plugins, gateway, install):
    host = await bot('[bot]\noperators = ["qq:1"]')
    await install(host, "tutor")
    await gateway.say("/persona tutor", user="2")
    assert await gateway.replies(1) == ["Only an operator may change a group's persona."]
    await gateway.say("/persona tutor", user="1")
    await gateway.replies(2)
    assert "英语老师" not in await system_prompt(host, model, "Another chat")
    model.reply("Yes.").reply("Yes.")
    await gateway.say("hello", user="2")
    assert "英语老师" in (await model.received(2))["messages"][0]["content"]
    await gateway.replies(3)
    await host.installer.uninstall("tutor", purge=True)
    await install(host, "tutor")
    await gateway.say("hello", user="2")
    assert "英语老师" not in (await model.received(3))["messages"][0]["content"]


async def test_our_manifest_declares_the_same_beside_code(bot, model, plugins):
    plugins.write(
        "acme.both",
        '@Tool("ping")\nasync def ping(self, **_): return "pong"',
        files={"config.toml": '[place]\ncity = "Oslo"\n'},
        prompts=[{"id": "weather", "trigger": ["rain"], "systemPrompt": "Assume {{config.place.city}}."}],
        personas=[{"id": "cat", "persona": "Purr."}],
    )
    host = await bot()
    await host.chat.say("/persona cat")
    prompt = await system_prompt(host, model, "Will it rain?")
    assert prompt.startswith("Purr.") and "Assume Oslo." in prompt
    assert await host.call_tool("acme.both", "ping") == "pong"
    assert host.status()["acme.both"].warnings == []
