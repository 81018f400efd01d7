"""`ctx.db` and `ctx.person`."""

import asyncio
import math
import threading
from datetime import date, datetime
from functools import partial

import msgpack

from chat.mock_gateway import GROUP, Gateway, message
from kit import log_text
from model_server import ModelServer
from plugbay_host.chat.ids import person_id


async def test_rows_are_saved_found_changed_and_deleted(plugin, run):
    host, db = await run(), plugin.ctx
    assert await db("db.get", "scores") == []
    assert await db("db.count", "scores") == 0
    for name, points in (("ann", 9), ("bo", 10), ("cy", None)):
        await db("db.save", "scores", {"name": name, "points": points})

    assert [row["name"] for row in await db("db.get", "scores", order_by="-points", limit=2)] == ["bo", "ann"]
    assert (await db("db.get", "scores", {"points": None}, single_result=True))["name"] == "cy"
    assert await db("db.save", "scores", {"team": "红"}, "name", "ann") == {
        "id": 1,
        "name": "ann",
        "points": 9,
        "team": "红",
    }
    assert await db("db.query", "scores", "update", {"points": 0}, {"team": None}) == 2
    assert await db("db.delete", "scores", {"points": 0, "name": "bo"}) == 1
    assert await db("db.get", "scores", {"nmae": "ann"}) == []
    assert "no column 'nmae'" in log_text(host, plugin.id)
    assert "Another row" in (await db("db.save", "scores", {"id": 1}))["error"]
    assert "all_rows" in (await db("db.query", "scores", "delete"))["error"]

    await run()
    assert await db("db.query", "scores", "delete", all_rows=True) == 2
    assert (await db("db.query", "scores", "create", {"name": "di"}))["id"] == 4


async def test_values_keep_their_types_and_names_stay_text(plugin, run):
    await run()
    table = 't1"; DROP TABLE tables; --'
    values = [True, 0, 2**64 - 1, 1.5, "007", "' OR 1 --\0", b"\x00\xff", [1, {"a": None}], {"键": b"x"}]
    row = {f'c{place}") --': value for place, value in enumerate(values)} | {"Case": 1, "case": 2}
    saved = await plugin.ctx("db.save", table, row | {"at": datetime(2024, 5, 6, 7), "on": date(2024, 5, 6)})

    assert repr(saved) == repr({"id": 1, **row, "at": "2024-05-06T07:00:00", "on": "2024-05-06"})
    assert await plugin.ctx("db.get", table, row | {"at": datetime(2024, 5, 6, 7)}, order_by=list(row)) == [
        saved
    ]


async def test_a_full_file_refuses_rows_and_can_be_emptied(plugins, plugin, run):
    plugins.settings("[db]\nmax_mib = 1")
    await run()
    save = partial(plugin.ctx, "db.save", "big")
    await save({"key": "a", "text": "x" * 700_000})

    assert "db.max_mib" in (await save({"key": "b", "more": "x" * 700_000}))["error"]
    assert "200 columns" in (await save({str(number): 1 for number in range(200)}))["error"]
    assert await plugin.ctx("db.delete", "big", {"text": "x" * 700_000}) == 1
    assert list(await save({"key": "b"})) == ["id", "key", "text"]


async def test_tables_are_private_and_a_busy_plugin_delays_no_other(plugins, plugin, run):
    other = Gateway(plugins, "test.other", on_load="pass")
    host = await run(other)
    await plugin.ctx("db.save", "notes", {"text": "mine"})
    release, tables = threading.Event(), host.back_ends.tables
    busy = asyncio.gather(
        tables.write(plugin.id, "notes", lambda _: release.wait()),
        tables.read(plugin.id, "Messages", lambda _: release.wait()),
    )
    try:
        assert await other.ctx("db.get", "notes") == []
        assert await other.ctx("db.save", "notes", {"n": 1}) == {"id": 1, "n": 1}
        assert await other.ctx("db.count", "Messages") == 0
    finally:
        release.set()
        await busy


async def test_people_and_the_host_models_can_be_read_and_not_written(plugins, plugin, run):
    async with ModelServer("hi") as server:
        plugins.settings(server.settings("[agent]\nenabled = false"))
        host, ctx = await run(), plugin.ctx
        await ctx("llm.generate", "hello")
    host.chat.on_unconsumed = (stored := asyncio.Queue()).put
    said = message("你好", timestamp=str(datetime(2024, 5, 6, 7).timestamp()))
    said["message_info"]["user_info"]["user_cardname"] = "班长"
    await plugin.receive(said)
    await stored.get()
    who = person_id("qq", "42")

    [person] = await ctx("db.get", "PersonInfo", {"is_known": True}, order_by=["know_counts", "is_known"])
    assert (person["id"], person["person_id"], person["person_name"]) == (1, who, "User 42")
    assert person["group_cardname"] == '[{"group_id":"123456","group_cardname":"班长"}]'
    assert await ctx("db.count", "PersonInfo", {"user_id": 42}) == 1
    assert await ctx("db.get", "PersonInfo", {"user_id": 2**63}) == []
    assert "The host failed" not in log_text(plugin.host, plugin.id)
    [row] = await ctx("db.get", "Messages", {"user_id": 42, "timestamp": datetime(2024, 5, 6, 7)})
    assert (row["session_id"], row["timestamp"], row["is_at"]) == (GROUP, "2024-05-06T07:00:00", False)
    assert msgpack.unpackb(row["raw_content"]) == [{"type": "text", "data": "你好"}]
    assert (await ctx("db.get", "ChatSession", {"session_id": GROUP}))[0]["group_name"] == "测试群"
    assert (await ctx("db.get", "ModelUsage", {"request_type": f"plugin.{plugin.id}"}))[0][
        "total_tokens"
    ] == 15
    for model in ("PersonInfo", "Messages", "ChatSession", "ModelUsage"):
        assert "read-only" in (await ctx("db.save", model, {"id": 1}))["error"]
        assert "read-only" in (await ctx("db.delete", model, {"id": 1}))["error"]

    assert await ctx("person.get_id", "qq", 42) == await ctx("person.get_id_by_name", "User 42") == who
    assert await ctx("person.get_id_by_name", "Nobody") == ""
    assert await ctx("person.get_value", who, "group_cardname_list") == [
        {"group_id": "123456", "group_cardname": "班长"}
    ]
    assert await ctx("person.get_value", who, "name_reason", default="none") == "none"
    assert await ctx("person.get_value", "abcdef", "person_name") == "未知用户abcd"
    assert (await ctx("person.get_value", "abcdef", "nickname"))["success"] is False


async def test_not_a_number_does_not_become_none(plugin, run):
    await run()
    assert math.isnan((await plugin.ctx("db.save", "readings", {"value": math.nan}))["value"])
