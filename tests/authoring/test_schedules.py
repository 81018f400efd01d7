import asyncio
from datetime import datetime
from itertools import accumulate
from time import time

import pytest

from plugbay_host.runtime.background import Background
from plugbay_host.runtime.scheduler import Scheduler
from plugbay_host.runtime.schedules import BadSchedule, Schedule
from plugbay_host.store.database import Database


def following(cron, start, count):
    schedule = Schedule.parse(cron=cron, timezone="Europe/Berlin")
    first = datetime.fromisoformat(start).timestamp()
    _, *times = accumulate(range(count), lambda last, _: schedule.next_due(after=last), initial=first)
    return [f"{schedule.as_datetime(each):%d %H:%M%z}" for each in times]


def test_daylight_saving_neither_skips_nor_repeats_a_fixed_time():
    assert following("30 2 * * *", "2030-03-30T12:00Z", 2) == ["31 03:00+0200", "01 02:30+0200"]
    assert following("30 2 * * *", "2030-10-26T12:00Z", 2) == ["27 02:30+0200", "28 02:30+0100"]
    assert following("30 2 * * *", "2030-10-27T02:10+01:00", 1) == ["28 02:30+0100"]
    assert following("30 * * * *", "2030-10-27T02:00+02:00", 2) == ["27 02:30+0200", "27 02:30+0100"]


def test_an_interval_keeps_step():
    schedule = Schedule.parse(every="1h 30m")
    assert schedule.next_due(after=20_000, previous=100) == 100 + 4 * 5400


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({}, "either `every` or `cron`"),
        ({"every": 1, "cron": "* * * * *"}, "either `every` or `cron`"),
        ({"every": "soon"}, "no interval"),
        ({"every": 0}, "no interval"),
        ({"every": float("nan")}, "no interval"),
        ({"every": 5, "timezone": "UTC"}, "no effect"),
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "0 0 */20 * 1L"}, "matches no date"),
        ({"cron": "* * * * *", "timezone": "Mars/Olympus"}, "IANA"),
        ({"cron": "* * * * *", "timezone": "../passwd"}, "IANA"),
    ],
)
def test_a_bad_schedule_says_why(given, complaint):
    with pytest.raises(BadSchedule, match=complaint):
        Schedule.parse(**given)


async def test_missed_due_times_become_one_run_or_none(tmp_path):
    missed, fired = round(time()) - 5.5 * 3600, asyncio.Queue()
    async with Database(tmp_path / "state.db") as database, Background() as background:
        for name in ("dropping", "changed", "catching"):
            await database.write("INSERT INTO due_times VALUES ('a', ?, 'every 3600 s', ?)", (name, missed))
        scheduler = Scheduler(database, background)
        scheduler.set("a", "dropping", Schedule.parse(every="1h", catch_up=False), fired.put)
        scheduler.set("a", "changed", Schedule.parse(every="2h"), fired.put)
        scheduler.set("a", "catching", Schedule.parse(every="1h"), fired.put)
        scheduler.start()
        assert (await fired.get()).timestamp() == missed
        saved = dict(await database.read("SELECT name, due FROM due_times"))
        assert saved["catching"] == saved["dropping"] == missed + 6 * 3600
        assert saved["changed"] > missed + 7 * 3600 and fired.empty()
