import asyncio
from datetime import date

import pytest

from kit import eventually, log_text
from plugbay_host import CallFailed, Host, ReloadFailed
from plugbay_host.store import key_values

ID = "acme.worker"
NOTE = """
def note(self, *words):
    with open(self.ctx.paths.data_dir / "notes", "a") as file:
        print(*words, file=file)
"""


@pytest.fixture
def notes(plugins):
    file = plugins.data(ID) / "notes"
    return lambda: [line.split() for line in file.read_text().splitlines()] if file.exists() else []


async def grows(notes, by=2):
    count = len(notes())
    await eventually(lambda: len(notes()) >= count + by)


@pytest.mark.parametrize("swap", ["overlap", "handover"])
async def test_a_job_runs_once_per_due_time_and_never_beside_itself(plugins, notes, swap):
    body = """
@Job(every=0.01)
async def tick(self, due):
    self.note("begin", due.timestamp())
    await asyncio.sleep(0.025)
    self.note("end", due.timestamp())
"""
    plugins.write(ID, NOTE + body, swap=swap)
    for _ in range(2):
        async with Host(plugins.home, watch=False) as host:
            for _ in range(2):
                await grows(notes)
                await asyncio.gather(host.reload(ID), host.run_job(ID, "tick"))
    begun = [due for _, due in notes()[::2]]
    assert notes() == [[step, due] for due in begun for step in ("begin", "end")]
    assert len(set(begun)) == len(begun) > 4


async def test_a_job_that_crashes_is_not_repeated_and_goes_on(plugins, start, notes):
    body = """
@Job(every=0.02)
async def tick(self, due):
    self.note(due.timestamp())
    if await self.ctx.store.increment("runs") == 1:
        os._exit(3)
"""
    plugins.write(ID, NOTE + body)
    host = await start()
    await grows(notes, 3)
    dues = [float(due) for [due] in notes()]
    assert dues == sorted(set(dues))
    assert "The job tick failed" in log_text(host, ID)


async def test_a_job_is_cancelled_at_its_limit_and_a_bad_schedule_fails_the_load(plugins, start):
    body = "@Job(cron={!r}, timeout_ms=20)\nasync def slow(self): await asyncio.Event().wait()"
    plugins.write(ID, body.format("0 0 1 1 *"))
    host = await start()
    with pytest.raises(CallFailed, match=r"cancelled at its limit of 0\.02 s"):
        await host.run_job(ID, "slow")
    with pytest.raises(CallFailed, match="It has: slow"):
        await host.run_job(ID, "slwo")
    plugins.write(ID, body.format("0 25 * * *"))
    with pytest.raises(ReloadFailed, match=r"job 'slow': cron=.*Bad hour"):
        await host.reload(ID)


SERVICE = """
@Service()
async def listen(self):
    self.note("start", os.getpid())
    try:
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0.05)
        await self.ctx.store.set("closed", True)
        self.note("stop", os.getpid())
"""


@pytest.mark.parametrize("swap", ["overlap", "handover"])
async def test_a_service_runs_only_in_the_published_generation(plugins, notes, swap, new_host):
    async def started_in(pid):
        await eventually(lambda: notes()[-1:] == [["start", str(pid)]])

    plugins.write(ID, NOTE + SERVICE, swap=swap)
    async with new_host() as host:
        await started_in(first := host.status()[ID].pid)
        plugins.write(ID, NOTE + SERVICE + "async def on_self_check(self): return False", swap=swap)
        with pytest.raises(ReloadFailed, match="self-check failed"):
            await host.reload(ID)
        await started_in(first)
        plugins.write(ID, NOTE + SERVICE, swap=swap)
        await started_in(second := (await host.reload(ID)).pid)
    pids = [first, second] if swap == "overlap" else [first, first, second]
    assert notes() == [[step, str(pid)] for pid in pids for step in ("start", "stop")]


async def test_a_service_that_ignores_cancellation_keeps_its_successor_waiting(plugins, start, notes):
    body = """
@Service()
async def stubborn(self):
    import fcntl
    lock = open(self.ctx.paths.data_dir / "lock", "w")
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    self.note("start")
    if await self.ctx.store.increment("runs") == 1:
        self.note("stubborn")
        while True:
            try: await asyncio.Event().wait()
            except asyncio.CancelledError: pass
    await asyncio.Event().wait()
"""
    plugins.write(ID, NOTE + body, swap="overlap")
    host = await start()
    await eventually(lambda: ["stubborn"] in notes())
    await host.reload(ID)
    await eventually(lambda: len(notes()) == 3)
    assert "BlockingIOError" not in log_text(host, ID)


async def test_failures_in_the_background_are_logged_and_tasks_end_at_unload(plugins, start, notes):
    body = """
@Service()
async def flaky(self): raise ValueError("no line")

async def on_load(self):
    self.ctx.create_task(self.fail())
    self.ctx.create_task(self.wait())

async def fail(self): raise KeyError("lost")

async def wait(self):
    try: await asyncio.Event().wait()
    finally: self.note("ended")
"""
    plugins.write(ID, NOTE + body)
    host = await start()
    await eventually(lambda: "It starts again in 1 s." in log_text(host, ID))
    for text in ("ValueError: no line", "again in 0.5 s", "The task Subject.fail raised", "KeyError: 'lost'"):
        assert text in log_text(host, ID)
    assert notes() == []
    await host.disable(ID)
    assert notes() == [["ended"]]


STATEFUL = """
count = 0
async def on_handover(self): return {"count": self.count}
async def on_takeover(self, state): self.count = state["count"]
async def on_unload(self):
    self.count = -100
    %s

@Tool()
async def add(self) -> int:
    self.count += 1
    return self.count
"""


@pytest.mark.parametrize("on_unload", ["pass", "os._exit(1)"], ids=["revived", "restarted"])
async def test_handed_state_survives_a_failed_swap(plugins, start, on_unload):
    plugins.write(ID, STATEFUL % on_unload)
    host = await start()
    assert await host.call_tool(ID, "add") == 1
    plugins.write(ID, STATEFUL % "pass" + "async def on_self_check(self): assert self.count == 0, 'Too high'")
    with pytest.raises(ReloadFailed, match=r"plugin.py:\d+: AssertionError: Too high, so the self-check"):
        await host.reload(ID)
    assert await host.call_tool(ID, "add") == 2
    plugins.write(ID, STATEFUL % "pass")
    counts = await asyncio.gather(host.reload(ID), *(host.call_tool(ID, "add") for _ in range(20)))
    assert sorted(counts[1:]) == list(range(3, 23))
    assert await host.call_tool(ID, "add") == 23


async def test_a_broken_on_handover_does_not_keep_its_fix_out(plugins, start):
    plugins.write(ID, "async def on_handover(self): return object()")
    host = await start()
    assert (await host.reload(ID)).generation == 2
    assert "on_handover gave no state" in log_text(host, ID)


STORE = """
@Tool()
async def store(self, method: str, args: list):
    return await getattr(self.ctx.store, method)(*args)
"""


async def test_the_store_is_private_lasting_bounded_and_purged(plugins, monkeypatch, new_host):
    def store(method, *args, of=ID):
        return host.call_tool(of, "store", {"method": method, "args": args})

    for plugin_id in (ID, "acme.other"):
        plugins.write(plugin_id, STORE, capabilities=[])
    value = {"day": date(2030, 1, 1), "raw": b"\0", "文": [None, 1.5]}
    async with new_host() as host:
        await store("set", "a/%", value)
        await store("set", "none", None)
        await asyncio.gather(*(store("increment", "n") for _ in range(20)))
        assert await store("keys", of="acme.other") == []
        await host.reload(ID)
        assert "by handover" in log_text(host, ID)

    async with new_host() as host:
        assert [await store("get", key, 0) for key in ("a/%", "n", "none", "gone")] == [value, 20, None, 0]
        assert await store("keys", "a/") == ["a/%"]
        monkeypatch.setattr(key_values, "MAX_KEYS", 3)
        for args, complaint in [
            (("set", "more", 1), "store is full"),
            (("set", "n", bytes(1 << 20)), "limit is 1,048,576"),
            (("set", "k" * 257, 1), "at most 256"),
            (("increment", "a/%"), "holds a dict"),
        ]:
            with pytest.raises(CallFailed, match=complaint):
                await store(*args)
        assert [await store("delete", "none") for _ in range(2)] == [True, False]
        await store("set", "more", 1)

        await store("set", "mine", 1, of="acme.other")
        await host.installer.uninstall(ID, purge=True)
        assert [await host.key_values.keys(owner) for owner in (ID, "acme.other")] == [[], ["mine"]]
