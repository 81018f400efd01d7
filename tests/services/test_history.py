"""Retention, and look-ups beside slow queries."""

import asyncio
import os
import threading
import time
from base64 import b64encode
from hashlib import sha256

from chat.mock_gateway import GROUP, message
from kit import eventually
from plugbay_host.store.database import READERS, Database
from plugbay_host.store.history import History, Span
from plugbay_host.store.media import Media
from plugbay_host.store.retention import Retention
from plugbay_host.store.usage import ModelUse, Usage

DAY = 86400


async def test_old_messages_go_with_the_media_that_only_they_had(plugins, plugin, run):
    host = await run()
    host.chat.on_unconsumed = (stored := asyncio.Queue()).put
    for days, pictures in ((9, [b"old", b"both"]), (1, [b"both", b"new"]), (8, [b"both"])):
        segments = [{"type": "image", "binary_data_base64": b64encode(each).decode()} for each in pictures]
        await plugin.receive(message(*segments, timestamp=str(time.time() - days * DAY)))
        old = await stored.get()
    for _ in range(250):
        host.chat.history.put(old | {"raw_message": []})
    files = {name: host.chat.media.path(sha256(name).hexdigest()) for name in (b"old", b"both", b"new")}
    for file in files.values():
        os.utime(file, (0, 0))
    plugins.settings("[history]\nkeep_days = 7")
    await run()
    await eventually(lambda: not files[b"old"].exists())

    [kept] = await plugin.ctx("message.get_by_time_in_chat", GROUP, 0, time.time(), include_binary_data=True)
    assert [each["binary_data_base64"].encode() for each in kept["raw_message"]] == [
        b64encode(b"both"),
        b64encode(b"new"),
    ]


async def test_look_ups_do_not_wait_for_scans(tmp_path):
    release = threading.Event()
    async with Database(tmp_path / "plugbay.db") as database:
        scans = asyncio.gather(
            *(database.read_as(lambda _: release.wait(), "SELECT 1") for _ in range(READERS * 3))
        )
        await asyncio.sleep(0)
        try:
            async with asyncio.timeout(30):
                assert await History(database).find("m1") is None
                assert await History(database).during(Span(chat_id=GROUP), 20) == []
        finally:
            release.set()
            await scans


async def test_old_usage_goes_but_not_what_daily_limits_need(tmp_path):
    now = 100 * DAY
    async with Database(tmp_path / "plugbay.db") as database:
        for age in (3 * DAY, 0.9 * DAY, 60):
            Usage(database).record(ModelUse(now - age, *"abcdef", *[0] * 7))
            database.defer("INSERT INTO tool_calls VALUES (NULL, ?, 't', '', 1)", (now - age,))
            database.defer("INSERT INTO online_time VALUES (?, ?)", (now - age - DAY, now - age))
        await Retention(database, Media(tmp_path / "media"), keep_days=0.5).sweep(now)
        for table, kept in {"model_usage": 2, "tool_calls": 1, "online_time": 1}.items():
            assert await database.read(f"SELECT count(*) FROM {table}") == [(kept,)]
