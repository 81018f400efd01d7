import json
import subprocess
import sys

import pytest

from plugbay_host import CallFailed
from plugbay_host.testing import PluginFailed

SUBJECT = """
async def on_config_update(self, scope, config_data, version):
    await asyncio.sleep(0.02)
    self.seen = config_data

async def on_unload(self):
    self.ctx.logger.error("Only a complaint")

@Tool()
async def last(self):
    return self.seen

@Tool()
async def divide(self, by: int):
    return 6 // by

@Command("ask", pattern="^/ask")
async def ask(self, stream_id):
    await self.ctx.send.text((await self.ctx.llm.generate("Why?"))["response"] or "No idea", stream_id)

@Command("later", pattern="^/later (?P<by>.)")
async def later(self, stream_id, matched_groups):
    async def work():
        await asyncio.sleep(0.1)
        await self.ctx.send.text(str(6 // int(matched_groups["by"])), stream_id)
    self.ctx.create_task(work())

@Command("stop", pattern="^/stop", permission="operator")
async def stop(self, stream_id):
    await self.ctx.send.text("Stopped", stream_id)

@Command("slip", pattern="^/slip")
async def slip(self):
    await self.ctx.send.text()

@HookHandler("my.hook", mode="observe")
async def observe(self, by):
    await asyncio.sleep(0.02)
    self.seen = 6 // by
"""


@pytest.fixture
def folder(bot, plugins):
    folder = plugins.write("t.a", SUBJECT, capabilities=["send.text", "llm.generate"])
    bot.add(folder)
    return folder


def test_work_that_nobody_waits_for_is_done_on_return(bot, folder):
    before = sorted(folder.rglob("*"))
    bot.fire_hook("my.hook", by=2)
    assert bot.call_tool("last") == 3
    bot.configure({"a.b": 1})
    assert bot.call_tool("last")["a"] == {"b": 1}
    bot.stop()
    assert bot.log[-1] == "Only a complaint" and sorted(folder.rglob("*")) == before


def test_only_the_operator_has_an_operators_rights(bot, folder):
    assert bot.say("/stop", group="lobby") == ["Stopped"]
    assert bot.say("/stop", user="ada") == ["Only an operator may use this command."]
    assert bot.sent[0]["message_info"]["group_info"]["group_id"] == "lobby"


def test_what_a_task_says_is_waited_for(bot, folder):
    assert (bot.say("/later 2") or [bot.wait_for_message()]) == ["3"]
    with pytest.raises(PluginFailed, match="The bot said nothing"):
        bot.wait_for_message(timeout=0.01)


@pytest.mark.parametrize(
    "act",
    [
        lambda bot: bot.say("/slip"),
        lambda bot: bot.call_tool("divide", by=0),
        lambda bot: bot.fire_hook("my.hook", by=0),
        lambda bot: (bot.say("/later 0"), bot.wait_for_message()),
    ],
)
def test_an_exception_fails_the_test_at_the_authors_line(bot, folder, act):
    with pytest.raises(PluginFailed) as failure:
        act(bot)
    frames = [line.strip() for line in str(failure.value).splitlines() if "File " in line]
    assert frames and all(frame.startswith(f'File "{folder}/plugin.py"') for frame in frames)


def test_a_bad_argument_is_the_callers_fault(bot, folder):
    with pytest.raises(CallFailed, match="by"):
        bot.call_tool("divide", by="many")


def test_the_model_follows_its_script_and_no_further(bot, folder):
    bot.model.reply("Because.").fail()
    assert [bot.say("/ask"), bot.say("/ask")] == [["Because."], ["No idea"]]
    with pytest.raises(PluginFailed, match=r"The model was asked 'Why\?'"):
        bot.say("/ask")


def test_a_reload_approves_new_capabilities(bot, folder):
    bot.start()
    (bot.folder / "_manifest.json").write_text(json.dumps({"id": "t.a", "capabilities": ["send.image"]}))
    bot.reload()
    assert bot.host.fleet["t.a"].current.manifest.capabilities == {"send.image"}


async def test_a_plugin_that_does_not_load_says_why_in_an_async_test_too(bot, plugins):
    bot.add(plugins.write("t.b", top="1 / 0"))
    with pytest.raises(PluginFailed, match="ZeroDivisionError"):
        bot.say("hello")


def test_other_projects_pay_nothing_for_the_fixture():
    code = "import sys, pytest; known = {*sys.modules}; import plugbay_host.pytest_plugin; "
    code += "print(*sorted({*sys.modules} - known))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert loaded == ["plugbay_host", "plugbay_host.errors", "plugbay_host.pytest_plugin"]
