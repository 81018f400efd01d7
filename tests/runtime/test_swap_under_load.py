"""Swaps, good and broken, while calls keep coming. Each call leaves a mark, so that a repeat shows."""

import asyncio
import itertools
import os
import random
import signal
from collections import Counter
from contextlib import suppress

import pytest

from kit import eventually, is_alive, log_text
from plugbay_host import CallFailed, ErrorCode, PlugbayError, ReloadFailed

ID = "acme.subject"
SWAPS = 200
CALLS_PER_SECOND = 500

TOP = """
VERSION = {version}
class Config(PluginConfigBase):
    size: {size_type} = {size_default}
{at_import}
"""
BODY = """
config_model = Config
count = 0

async def on_load(self):
    {restore}
    {on_load}

async def on_unload(self):
    {save}

@Tool("mark")
async def mark(self, number):
    print("mark", number)
    await asyncio.sleep(0.002 * (number % 3))
    self.count += 1
    return number, VERSION
"""
STATEFUL = {
    "restore": "self.count = int(Path('count').read_text()) if Path('count').exists() else 0",
    "save": "Path('count').write_text(str(self.count))",
}
HANG = {"on_load": "await asyncio.sleep(600)"}
BREAKAGES = [
    {"at_import": "def broken(:"},
    {"at_import": "import a_module_that_is_absent"},
    {"size_type": "list", "size_default": "[]"},
    {"on_load": "raise RuntimeError('no luck')"},
    HANG,
    {"on_load": "os._exit(3)"},
]


def write(plugins, version, *, stateful, plugin_id=ID, **breakage):
    parts = {
        "size_type": "int",
        "size_default": 1,
        "at_import": "",
        "on_load": "pass",
        "restore": "",
        "save": "pass",
    }
    parts |= (STATEFUL if stateful else {}) | breakage | {"version": version}
    plugins.write(plugin_id, BODY.format(**parts), top=TOP.format(**parts))


def marks(host, plugin_id):
    entries = host.logs.tail(plugin_id, 1_000_000)
    return Counter(int(e["event"].split()[1]) for e in entries if e["source"] == "stdout")


@pytest.mark.parametrize("way", ["overlap", "handover"])
async def test_swaps_under_load_fail_no_call_and_repeat_none(plugins, way, monkeypatch, new_host):
    stateful = way == "handover"
    write(plugins, 0, stateful=stateful)
    write(plugins, 0, stateful=False, plugin_id="acme.neighbour")
    calls = {ID: [], "acme.neighbour": []}

    async def load(host):
        loop = asyncio.get_running_loop()
        began = loop.time()
        for number in itertools.count():
            for plugin_id, made in calls.items():
                made.append(asyncio.create_task(host.call_tool(plugin_id, "mark", {"number": number})))
            await asyncio.sleep(began + number / CALLS_PER_SECOND - loop.time())

    async with new_host() as host:
        neighbour = host.status()["acme.neighbour"].pid
        pacer = asyncio.create_task(load(host))
        for version, breakage in zip(range(1, SWAPS // 2 + 1), itertools.cycle(BREAKAGES), strict=False):
            write(plugins, -version, stateful=stateful, **breakage)
            with pytest.raises(ReloadFailed), monkeypatch.context() as patch:
                if breakage is HANG:  # A sound version keeps the whole deadline, however busy the machine.
                    patch.setitem(vars(host.settings.runtime), "swap_timeout", 0.1)
                await host.reload(ID)
            write(plugins, version, stateful=stateful)
            await host.reload(ID)
        pacer.cancel()
        answers = {plugin_id: await asyncio.gather(*made) for plugin_id, made in calls.items()}
        assert host.status()["acme.neighbour"].pid == neighbour

    sent = range(len(calls[ID]))
    for plugin_id in calls:
        assert [number for number, _ in answers[plugin_id]] == list(sent)
        assert marks(host, plugin_id) == Counter(sent)
    assert min(version for _, version in answers[ID]) >= 0
    swaps = [e["event"] for e in host.logs.tail(ID, 1_000_000) if "in place of" in e["event"]]
    assert len(swaps) >= SWAPS // 2
    assert all(way in text for text in swaps)
    if stateful:
        assert (plugins.data(ID) / "count").read_text() == str(len(sent))


@pytest.mark.parametrize("order", range(12))
async def test_any_order_of_call_reload_crash_and_stop_keeps_the_invariants(plugins, order, new_host):
    choose = random.Random(order)
    plugins.settings("runtime.swap_timeout = 0.4\nruntime.load_timeout = 3")
    stateful = order % 2 == 0
    write(plugins, 0, stateful=stateful)
    calls, operations, pids = [], [], set()
    steps = ["call"] * 8 + ["reload", "reload", "broken", "rollback"]
    steps += ["crash"] if order % 3 else []
    steps += ["disable", "enable", "enable"] if order % 4 > 1 else []

    async def operate(operation):
        with suppress(PlugbayError):
            await operation(ID)

    async with new_host() as host:
        for version in range(1, 70):
            step, status = choose.choice(steps), host.status()[ID]
            assert status.state != "failed" or status.error
            pids.add(status.pid)
            if step == "call":
                calls.append(asyncio.create_task(host.call_tool(ID, "mark", {"number": len(calls)})))
            elif step == "crash":
                with suppress(ProcessLookupError, TypeError):
                    os.kill(status.pid, signal.SIGKILL)
            elif step in ("reload", "broken"):
                breakage = choose.choice(BREAKAGES) if step == "broken" else {}
                write(plugins, -version if breakage else version, stateful=stateful, **breakage)
                operations.append(asyncio.create_task(operate(host.reload)))
            else:
                operations.append(asyncio.create_task(operate(getattr(host, step))))
            await asyncio.sleep(choose.choice([0, 0, 0.001, 0.02]))
        if order % 5:  # Otherwise the host stops in the middle of it all.
            await asyncio.gather(*operations)
            await asyncio.wait(calls)

    await asyncio.gather(*operations)
    ran = marks(host, ID)
    excused = {ErrorCode.E_DISCONNECTED} if "crash" in steps else set()
    excused |= {ErrorCode.E_UNAVAILABLE} if excused or "disable" in steps or order % 5 == 0 else set()
    for number, outcome in enumerate(await asyncio.gather(*calls, return_exceptions=True)):
        if isinstance(outcome, CallFailed):
            assert outcome.code in excused, log_text(host, ID)
            assert ran[number] <= (outcome.code is ErrorCode.E_DISCONNECTED)
        else:
            assert (outcome[0], ran[number]) == (number, 1)
            assert outcome[1] >= 0
    if stateful and "crash" not in steps:
        assert (plugins.data(ID) / "count").read_text() == str(ran.total())
    await eventually(lambda: not any(map(is_alive, pids - {None})), timeout=5)
