import asyncio
import sqlite3
import sys
from contextlib import closing
from datetime import date

import pytest

from chat.mock_gateway import GROUP, READY, message
from kit import eventually
from plugbay_host import CallFailed, Host
from plugbay_host.chat import inbound

RUN_A_HOST = """
import asyncio, sys
from plugbay_host import Host
from plugbay_host.chat import inbound

async def main():
    async with Host(sys.argv[1], watch=False):
        await asyncio.Event().wait()

inbound.MAX_AT_ONCE = 2
asyncio.run(main())
"""

STUCK = """
@Command("echo", pattern=r"^/echo (?P<words>.+)$")
async def echo(self, matched_groups, **_):
    (self.ctx.paths.data_dir / matched_groups["words"]).touch()
    await asyncio.Event().wait()
"""


async def test_accepted_messages_survive_a_killed_host_and_none_is_handled_twice(plugins, connect, gateway):
    messages = [message(f"/echo {number}", message_id=str(number)) for number in range(6)]
    hands_in = f"""
async def hand_in(self):
    {READY}
    accepted = [await self.ctx.gateway.route_message("wire", each) for each in {messages!r}]
    (self.ctx.paths.data_dir / f"accepted {{sum(accepted)}}").touch()
"""
    gateway.write(on_load="await self.hand_in()", more=hands_in)
    working = (plugins.folder("test.echo") / "plugin.py").read_text()
    plugins.write("test.echo", STUCK)
    killed = await asyncio.create_subprocess_exec(sys.executable, "-c", RUN_A_HOST, plugins.home)
    try:
        await eventually(lambda: len(list(plugins.data("test.echo").glob("?"))) == 2)
    finally:
        killed.kill()
        await killed.wait()
    assert (plugins.data(gateway.id) / "accepted 6").exists()
    with closing(sqlite3.connect(plugins.home / ".plugbay" / "plugbay.db")) as database, database:
        database.execute("UPDATE inbox SET accepted = accepted - 301 WHERE id = 6")

    # The gateway reconnects late, and offers again the messages that are still recent.
    plugins.put("test.echo", "plugin.py", working)
    gateway.write(on_load="pass")
    host = await connect()
    await gateway.ctx("gateway.update_state", "wire", ready=True, account_id="10001")
    assert [await gateway.receive(each) for each in messages[:5]] == [False] * 5
    await host.chat.drain()

    assert sorted(gateway.texts()) == ["2", "3", "4"]
    history = await gateway.ctx("message.get_recent", GROUP, filter_mai=True)
    assert sorted(each["message_id"] for each in history) == list("012345")


async def test_a_command_that_hangs_is_committed_as_hooks_left_it_though_nobody_looks(
    plugins, connect, gateway
):
    redacts = """
@HookHandler("chat.receive.before_process")
async def redact(self, message, **_):
    message["raw_message"][0]["data"] = "/echo redacted"
    return {"modified_kwargs": {"message": message}}
"""
    plugins.write("test.redact", redacts)
    plugins.write("test.echo", STUCK)
    host = await connect()

    with closing(sqlite3.connect(host.home.database)) as database:
        stored = "SELECT json_extract(message, '$.processed_plain_text'), is_command FROM messages"
        # The first would be committed with the row of its new chat in any case.
        for count in (1, 2):
            await gateway.say("/echo secret")
            await eventually(lambda count=count: len(database.execute(stored).fetchall()) == count)
        assert database.execute(stored).fetchall() == [("/echo redacted", 1)] * 2
    host.fleet["test.echo"].current.kill()


async def test_a_message_accepted_during_shutdown_is_answered_by_the_next_run(connect, gateway):
    gateway.write(on_unload=f"await self.ctx.gateway.route_message('wire', {message('/echo late')!r})")
    first = await connect()
    await first.__aexit__(None, None, None)
    assert gateway.texts() == []

    await connect()
    assert await gateway.replies(1) == ["late"]


async def test_a_message_that_waits_for_the_next_run_keeps_the_types_of_its_values(plugins, connect, gateway):
    extras = {"bytes": b"\xff", "day": date(2026, 1, 2), "by_number": {1: float("inf")}}
    late = message("hello")
    late["message_info"]["additional_config"] = extras
    first = await connect()
    await first.chat.drain()
    assert await gateway.receive(late)
    await first.__aexit__(None, None, None)

    unconsumed = asyncio.Queue()
    async with Host(plugins.home, watch=False, on_unconsumed=unconsumed.put):
        assert (await unconsumed.get())["message_info"]["additional_config"] == extras


async def test_the_backlog_is_bounded(connect, gateway, monkeypatch):
    monkeypatch.setattr(inbound, "MAX_BACKLOG", 2)
    host = await connect()
    await host.chat.drain()

    assert [await gateway.say("a"), await gateway.say("b")] == [True, True]
    with pytest.raises(CallFailed, match="2 messages are waiting"):
        await gateway.say("c")
