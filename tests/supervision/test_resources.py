import asyncio

import pytest

from kit import eventually, log_text
from plugbay_host import CallFailed
from plugbay_host.runtime.allowance import Bucket
from plugbay_host.runtime.meter import Meter
from plugbay_host.runtime.transcript import MAX_WARNINGS

WATCHFUL = "limits.blocked_warning = 0.1\n"
RUNS = """
@Tool("run")
async def run(self, code):
    self.kept = value = eval(code, globals() | {"self": self})
    return await value if hasattr(value, "__await__") else None
"""
TOP = """
import subprocess, threading

def fork(work):
    if not os.fork():
        kept = work()
        time.sleep(600)

def daemon():
    os.setsid()
    fork(lambda: b"x" * (200 << 20))
    os._exit(0)
"""


def run(host, code, plugin_id="a.subject"):
    return host.call_tool(plugin_id, "run", {"code": code})


@pytest.fixture
def pair(plugins, start):
    async def start_pair(settings=""):
        plugins.settings(settings)
        plugins.write("a.subject", RUNS, top=TOP)
        plugins.write("b.other", RUNS)
        return await start()

    return start_pair


@pytest.mark.parametrize("greed", ["b'x' * (512 << 20)", "fork(lambda: b'x' * (200 << 20))", "fork(daemon)"])
async def test_only_the_plugin_over_its_memory_limit_is_stopped(pair, greed):
    host = await pair(WATCHFUL + 'plugins."a.subject".limits.memory_mb = 128')
    await asyncio.gather(run(host, greed), return_exceptions=True)
    await eventually(lambda: host.status()["a.subject"].restarts)
    assert "MiB of memory, over its limit of 128 MiB" in host.status()["a.subject"].last_crash
    await eventually(lambda: host.status()["b.other"].memory_bytes)
    assert host.status()["b.other"].restarts == 0


async def test_pages_shared_with_children_count_once(pair):
    host = await pair(WATCHFUL + "limits.memory_mb = 200")
    await run(host, "b'x' * (80 << 20), [fork(int) for _ in range(4)]")
    calls = host.status()["a.subject"].calls
    await eventually(lambda: (host.status()["a.subject"].memory_bytes or 0) > 80 << 20)
    await asyncio.sleep(0.4)  # Long enough for every process to be measured again.
    status = host.status()["a.subject"]
    assert (status.restarts, status.calls) == (0, calls)
    assert status.memory_bytes < 160 << 20


async def test_status_points_at_the_plugin_that_spins(pair):
    host = await pair(WATCHFUL)
    await run(host, "threading.Thread(target=exec, args=['while True: pass']).start()")
    await eventually(
        lambda: host.status()["a.subject"].cpu_seconds > 0.5 and host.status()["a.subject"].cpu_percent
    )
    assert host.status()["b.other"].cpu_seconds < host.status()["a.subject"].cpu_seconds / 2


async def test_a_flood_of_output_is_dropped_counted_and_bounded_on_disk(pair):
    host = await pair("limits = { log_rate = 50, log_mb = 0.02 }")
    await run(host, "[print(number) for number in range(20_000)]")
    await host.disable("a.subject")
    assert "lines were dropped" in log_text(host, "a.subject")
    assert sum(path.stat().st_size for path in host.home.logs.glob("a.subject*")) < 22_000


async def test_warnings_are_bounded(pair):
    host = await pair()
    for number in range(1000):
        host.fleet["a.subject"].current.warn(f"{number} {'x' * 10_000}")
    warnings = host.status()["a.subject"].warnings
    assert len(warnings) == MAX_WARNINGS + 1
    assert max(map(len, warnings)) < 10_000


async def test_calls_over_the_rate_wait_and_none_fails(pair):
    host = await pair("limits.capability_rate = 100")
    answers = await run(host, "asyncio.gather(*(self.ctx.chat.get_all_streams() for _ in range(130)))")
    assert len(answers) == 130
    assert "capability_rate" in host.status()["a.subject"].warnings[0]


async def test_large_unfinished_calls_cannot_fill_the_host(pair, turnstile, monkeypatch):
    monkeypatch.setattr("plugbay_host.runtime.generation.MAX_HELD_BYTES", 3 << 20)
    host = await pair()
    padded = "self.ctx.call_capability('knowledge.search', query='x', padding=bytes(2 << 20))"
    held = asyncio.create_task(run(host, padded))
    await turnstile.reached("x")
    with pytest.raises(CallFailed, match="unfinished calls hold over"):
        await run(host, padded)
    turnstile.open("x")
    await held
    await run(host, padded)


async def test_broken_plugins_show_their_reasons_beside_a_good_one(plugins, start):
    plugins.write("a.good", RUNS)
    plugins.write("b.config", files={"config.toml": "= nonsense"})
    plugins.write("c.nameless", id="")
    plugins.write(
        "d.crashing", "async def on_load(self): asyncio.get_running_loop().call_later(0.02, os.abort)"
    )
    host = await start()
    await eventually(lambda: host.status()["d.crashing"].state == "failed")
    errors = [status.error for status in host.status().values() if status.state == "failed"]
    assert len(errors) == 3
    assert all(any(reason in error for error in errors) for reason in ("config.toml", "id", "SIGABRT"))
    await run(host, "1", "a.good")


def test_a_bucket_refills_with_time_up_to_its_capacity():
    now = 0
    bucket = Bucket(2, 4, lambda: now)
    assert [bucket.take() for _ in range(5)] == [True] * 4 + [False]
    assert bucket.borrow() == 0.5
    now = 100
    assert (bucket.take(5), bucket.take(4)) == (False, True)


def test_the_meter_estimates_quantiles_within_their_buckets():
    meter = Meter()
    assert meter.latency_ms(0.5) is None
    for seconds in [0.002] * 98 + [0.3, 1000]:
        meter.observe(seconds)
    assert 1 < meter.latency_ms(0.5) <= 2.5
    assert (meter.latency_ms(0.99), meter.latency_ms(1), meter.histogram()[-1][1]) == (500, 60_000, 100)


async def test_too_many_components_are_refused(plugins, start):
    declared = "[{'type': 'TOOL', 'name': f't{number}'} for number in range(1001)]"
    plugins.write("a.subject", f"def get_components(self): return {declared}")
    host = await start()
    assert "1,001 components, and the limit is 1,000" in host.status()["a.subject"].error
