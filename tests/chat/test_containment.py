import sqlite3
from contextlib import closing, contextmanager

import pytest

from chaos.faults import no_disk_space
from chat.mock_gateway import GROUP, message
from kit import eventually, log_text
from plugbay_host import CallFailed
from plugbay_host.routing.patterns import Pattern
from plugbay_host.store.history import Span

EDITS = {
    "hook": """
@HookHandler("chat.receive.after_process")
async def edit(self, message, **_): return {{"modified_kwargs": {{"message": {}}}}}
""",
    "event": """
@EventHandler("edit", event_type=EventType.ON_MESSAGE, intercept_message=True)
async def edit(self, message, **_): return {{"modified_message": {}}}
""",
}


@pytest.mark.parametrize("kind", EDITS)
async def test_an_invalid_edit_costs_only_itself(plugins, gateway, connect, unconsumed, kind):
    appends = 'message | {{"processed_plain_text": message["processed_plain_text"] + " {}"}}'
    for plugin_id in ("a.first", "c.last"):
        plugins.write(plugin_id, EDITS[kind].format(appends.format(plugin_id)))
    plugins.write("b.bad", EDITS[kind].format('{"raw_message": 5}'))
    host = await connect()
    await gateway.say("hello")
    assert (await unconsumed.get())["processed_plain_text"] == "hello a.first c.last"
    assert "'edit' returned an invalid message" in log_text(host, "b.bad")
    assert "invalid" not in log_text(host, "c.last")


async def test_a_stuck_plugin_does_not_use_up_the_places(plugins, gateway, connect, turnstile, monkeypatch):
    monkeypatch.setattr("plugbay_host.chat.inbound.MAX_AT_ONCE", 20)
    stuck = '@Command("c", pattern="^/stuck")\nasync def c(self, **_): await self.ctx.knowledge.search("x")'
    plugins.write("a.stuck", stuck)
    await connect()
    for _ in range(60):
        await gateway.say("/stuck")
    await gateway.say("/echo through")
    assert await gateway.replies(1) == ["through"]
    turnstile.open("x")


async def test_only_unprompted_messages_count_against_the_hourly_limit(plugins, gateway, connect):
    plugins.settings("limits.proactive_per_hour = 2")
    body = """
@Tool("nag")
async def nag(self, chat):
    async def later():
        while not Path("go").exists():
            await asyncio.sleep(0.005)
        print([await self.ctx.send.text("nag", chat) for _ in range(3)])
    self.task = asyncio.create_task(later())

@Tool("answer")
async def answer(self, chat): return await self.ctx.send.text("answer", chat)
"""
    plugins.write("a.nag", body)
    host = await connect()
    await gateway.say("hello")
    await host.call_tool("a.nag", "nag", {"chat": GROUP})
    (plugins.data("a.nag") / "go").touch()
    await eventually(lambda: "[True, True, False]" in log_text(host, "a.nag"))
    assert "proactive_per_hour" in host.status()["a.nag"].warnings[0]
    assert await host.call_tool("a.nag", "answer", {"chat": GROUP})


async def test_a_pattern_that_has_timed_out_still_matches_shorter_texts():
    pattern = Pattern("^(a|aa)+$")
    for text in ("a" * 60 + "!", "a" * 61):
        with pytest.raises(TimeoutError):
            await pattern.search(text)
    assert await pattern.search("aaa")


@contextmanager
def locked(host):
    with closing(sqlite3.connect(host.home.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize("trouble", [locked, lambda _: no_disk_space()], ids=["locked", "full"])
async def test_a_database_that_cannot_be_written_refuses_clearly_and_recovers(
    gateway, connect, monkeypatch, trouble
):
    monkeypatch.setattr("plugbay_host.store.database.LOCK_WAIT_MS", 100)
    host = await connect()
    await gateway.say("/echo before")
    await gateway.replies(1)
    await eventually(lambda: host.chat.handling.traces.recent[-1].duration_ms)
    assert await host.chat.history.count(Span()) == 2
    refused = message("/echo again")
    with trouble(host):
        assert await gateway.say("/echo unawares")
        await gateway.replies(2)
        assert await host.chat.history.count(Span()) == 2  # A read tries the writes first.
        with pytest.raises(CallFailed, match="free disk space, and that no other program"):
            await gateway.receive(refused)
    assert await gateway.receive(refused)
    await host.chat.drain()
    assert gateway.texts() == ["before", "unawares", "again"]
    stored = [each["processed_plain_text"] for each in await host.chat.history.during(Span())]
    assert sorted(stored) == sorted(start + text for text in gateway.texts() for start in ("", "/echo "))
    with closing(sqlite3.connect(host.home.database)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
