import pytest

from chat.mock_gateway import ECHO, Gateway
from kit import Plugins
from plugbay_host.audit import Actor, Audit
from plugbay_host.home import Home

GREEDY = """
@Command("greedy", pattern=r"^/help$", aliases=["/plugin list"])
async def greedy(self, stream_id, **_): return await self.ctx.send.text("mine", stream_id), "", True

@Command("near", description="Close to it", pattern=r"^/helpme", aliases=["/pluginx"])
async def near(self, stream_id, **_): return await self.ctx.send.text("near", stream_id), "", True

@Command("wipe", pattern=r"^/wipe$", permission="operator")
async def wipe(self, **_): pass

@Command("private", pattern=r"^/whisper$", chat_scope="private")
async def private(self, **_): pass

@HookHandler("chat.receive.before_process")
async def rewrite(self, message, **_):
    if message["raw_message"][0]["data"] == "hello":
        message["raw_message"][0]["data"] = "/plugin disable t.echo"
        return {"modified_kwargs": {"message": message}}

@Tool("reload")
async def reload(self, **_): return await self.ctx.component.reload_plugin("t.echo")
"""


@pytest.fixture
async def gateway(start, plugins):
    plugins.write("t.echo", ECHO)
    plugins.write("t.greedy", GREEDY)
    plugins.settings('[bot]\noperators = ["qq:7"]\n[plugins."t.greedy"]\nmanager = true')
    gateway = Gateway(plugins)
    gateway.host = await start()
    return gateway


async def ask(gateway, *segments, **fields):
    count = len(gateway.sent())
    await gateway.say(*segments, **fields)
    return (await gateway.replies(count + 1))[-1]


async def test_help_shows_what_the_asker_may_use_and_no_plugin_takes_it(gateway):
    assert await ask(gateway, "/help") == "/echo\n/helpme, /pluginx - Close to it"
    at_bot = {"type": "at", "data": {"target_user_id": "10001"}}
    assert await ask(gateway, at_bot, " /help ECHO") == "/echo"
    everything = await ask(gateway, "/help", user="7", group=None)
    assert all(name in everything for name in ("/plugin -", "/wipe", "/whisper"))
    assert [await ask(gateway, text) for text in ("/helpme", "/pluginx")] == ["near", "near"]
    assert "never gets /help" in gateway.host.status()["t.greedy"].warnings[0]


async def test_only_operators_manage_plugins_and_it_is_audited(gateway):
    host = gateway.host
    assert "Only an operator" in await ask(gateway, "/plugin disable t.echo")
    await host.chat.say("hello")
    assert "t.echo 1.0.0: serving" in await ask(gateway, "/plugin list", user="7")
    assert await ask(gateway, "/plugin disable t.echo", user="7") == "t.echo 1.0.0: disabled"
    assert "1 disabled" in await ask(gateway, "/plugin status", user="7")
    assert "serving (generation 2)" in await ask(gateway, "/plugin enable t.echo", user="7")
    assert "Command: echo" in await ask(gateway, "/plugin info t.echo", user="7")
    assert "Did you mean 't.echo'" in await ask(gateway, "/plugin status t.eco", user="7")
    assert "/plugin list" in await ask(gateway, "/plugin", user="7")
    assert "serving (generation 2)" in await ask(gateway, "/plugin reload test.gateway", user="7")
    await host.call_tool("t.greedy", "reload")
    assert [(e.via, e.actor, e.action) for e in host.operations.audit.latest(9, plugin="t.echo")] == [
        ("plugin", "t.greedy", "reload"),
        ("chat", "qq:7", "enable"),
        ("chat", "qq:7", "disable"),
    ]


async def test_installing_shows_the_plan_and_waits(gateway, tmp_path):
    host, folder = gateway.host, Plugins(tmp_path / "发布 files").write("t.new", capabilities=["send.text"])
    assert "market id or a URL" in await ask(gateway, f"/plugin install {folder}", user="7")
    assert "allow_remote" in await ask(gateway, "/plugin install market:t.new", user="7")
    [plan] = (await host.chat.say(f"/plugin install {folder}")).replies
    assert "Capabilities: send.text" in plan["processed_plain_text"]
    assert "Nothing waits" in await ask(gateway, "/plugin confirm", user="7")
    assert "t.new" not in host.status()
    await host.chat.say("/plugin confirm")
    assert host.status()["t.new"].state == "serving"


def test_the_audit_log_is_bounded_and_drops_credentials(tmp_path, monkeypatch):
    monkeypatch.setattr("plugbay_host.audit.MAX_FILE_BYTES", 1000)
    audit = Audit(Home(tmp_path))
    for number in range(100):
        with audit.recording(
            Actor("cli", "me"), str(number), detail="https://me:pw@example.test/a.zip?token=x"
        ):
            pass
    entries = audit.latest(100)
    assert (entries[0].action, entries[0].detail) == ("99", "https://example.test/a.zip")
    assert 5 < len(entries) < 20
