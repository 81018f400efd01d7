import asyncio
import socket

import pytest

from kit import eventually, free_port, is_alive, log_text
from plugbay_host import CallFailed, ReloadFailed

ID = "acme.subject"
VERSION = """
@Tool("version")
async def version(self, wait=None):
    if wait:
        await self.ctx.knowledge.search(wait)
    return VERSION
"""
# An on_unload that does something makes every swap a handover.
HOLDS = """
async def on_unload(self):
    with open("journal", "a") as journal:
        print("unload", VERSION, file=journal)
"""
LOAD_FAILS = "async def on_load(self): raise RuntimeError('no luck')\n"


def write(plugins, version, *parts, plugin_id=ID, **fields):
    body = "\n".join([VERSION, *parts])
    plugins.write(plugin_id, body, top=f"VERSION = {version!r}", **fields)


def journal(plugins):
    return (plugins.data(ID) / "journal").read_text().splitlines()


def ask(host, wait=None, plugin_id=ID):
    return asyncio.create_task(host.call_tool(plugin_id, "version", {"wait": wait}))


async def test_in_an_overlap_a_running_call_finishes_on_the_old_generation(plugins, start, turnstile):
    write(plugins, "v1")
    host = await start()
    old = host.status()[ID].pid
    slow = ask(host, "slow")
    await turnstile.reached("slow")

    write(plugins, "v2", "async def on_load(self): await self.ctx.knowledge.search('loading')")
    reload = asyncio.create_task(host.reload(ID))
    await turnstile.reached("loading")
    assert await ask(host) == "v1"
    turnstile.open("loading")
    await reload

    assert await ask(host) == "v2"
    turnstile.open("slow")
    assert await slow == "v1"
    await eventually(lambda: not is_alive(old))


async def test_in_a_handover_calls_wait_and_the_lifecycles_do_not_overlap(plugins, start, turnstile):
    write(plugins, "v1", HOLDS)
    host = await start()
    slow = ask(host, "slow")
    await turnstile.reached("slow")
    write(
        plugins, "v2", "async def on_load(self): await self.ctx.knowledge.search(Path('journal').read_text())"
    )
    reload = asyncio.create_task(host.reload(ID))
    await eventually(lambda: host.fleet[ID].holding)
    held = ask(host)

    turnstile.open("slow")
    await turnstile.reached("unload v1\n")
    assert not held.done()
    turnstile.open("unload v1\n")
    assert await asyncio.gather(slow, held) == ["v1", "v2"]
    assert (await reload).generation == 2


async def test_one_slow_call_does_not_freeze_the_plugin(plugins, start, turnstile):
    plugins.settings("runtime.drain_patience = 0.05")
    write(plugins, "v1", HOLDS)
    host = await start()
    slow = ask(host, "slow")
    await turnstile.reached("slow")
    write(plugins, "v2")
    reload = asyncio.create_task(host.reload(ID))
    await eventually(lambda: host.fleet[ID].holding)

    assert await ask(host) == "v1"
    assert not reload.done()
    turnstile.open("slow")
    await reload
    assert (await slow, await ask(host)) == ("v1", "v2")


async def test_steady_slow_calls_cannot_starve_the_swap(plugins, start):
    plugins.settings("runtime.drain_patience = 0.01")
    write(plugins, "v1", HOLDS, "@Tool('nap')\nasync def nap(self): await asyncio.sleep(0.1)")
    host = await start()
    reload, naps = asyncio.create_task(host.reload(ID)), []
    while not reload.done():
        naps.append(asyncio.create_task(host.call_tool(ID, "nap")))
        await asyncio.wait([reload], timeout=0.005)
    assert (await reload).generation == 2
    assert set(await asyncio.gather(*naps)) == {None}


async def test_an_overlap_starts_again_as_a_handover_if_the_old_one_has_written(plugins, start, turnstile):
    write(plugins, "v1", "@Tool('save')\nasync def save(self): Path('state').write_text('saved')")
    host = await start()
    late_reader = """
async def on_load(self):
    global VERSION
    VERSION = Path('state').read_text() if Path('state').exists() else 'stale'
    await self.ctx.knowledge.search('loading')
"""
    write(plugins, "v2", late_reader)
    reload = asyncio.create_task(host.reload(ID))
    await turnstile.reached("loading")
    await host.call_tool(ID, "save")
    turnstile.open("loading")
    await reload
    assert await ask(host) == "saved"


async def test_a_manifest_can_ask_for_an_overlap(plugins, start):
    write(plugins, "v1", HOLDS, swap="overlap")
    host = await start()
    old = host.status()[ID].pid
    await host.reload(ID)
    await eventually(lambda: not is_alive(old))
    assert "by overlap" in log_text(host, ID)
    assert journal(plugins) == ["unload v1"]


async def test_a_failed_handover_loads_the_old_instance_again(plugins, start):
    counts_loads = """
async def on_load(self):
    global VERSION
    VERSION += '+load'
"""
    write(plugins, "v1", HOLDS, counts_loads)
    host = await start()
    before = host.status()[ID]
    write(plugins, "v2", HOLDS, LOAD_FAILS)

    with pytest.raises(ReloadFailed, match=r"plugin\.py:\d+: RuntimeError: no luck\.\nGeneration 1\b"):
        await host.reload(ID)
    after = host.status()[ID]
    assert (after.state, after.generation, after.pid) == ("serving", 1, before.pid)
    assert "no luck" in after.error
    assert await ask(host) == "v1+load+load"
    assert journal(plugins) == ["unload v1+load"]


async def test_if_the_old_instance_cannot_load_again_its_snapshot_starts_afresh(plugins, start):
    once = """
async def on_load(self):
    assert not hasattr(self, 'used')
    self.used = True
"""
    write(plugins, "v1", HOLDS, once)
    host = await start()
    for _ in range(8):  # More than the crash budget, which this must not touch.
        before = host.status()[ID]
        write(plugins, "v2", LOAD_FAILS)
        with pytest.raises(ReloadFailed, match="no luck"):
            await host.reload(ID)
        assert await ask(host) == "v1"
        assert host.status()[ID].pid != before.pid


@pytest.mark.parametrize("on_unload", ["self.server.close()", "pass"])
async def test_a_plugin_that_holds_a_port_reloads_and_rolls_back(plugins, start, on_unload):
    port = free_port()
    listens = f"""
async def on_load(self):
    self.server = await asyncio.start_server(lambda _, out: (out.write(VERSION.encode()), out.close()), '127.0.0.1', {port})
    assert VERSION != 'broken'

async def on_unload(self):
    {on_unload}
"""  # noqa: E501

    def listener():
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            return connection.recv(100)

    write(plugins, "v1", listens)
    host = await start()
    write(plugins, "v2", listens)
    await host.reload(ID)
    assert listener() == b"v2"
    write(plugins, "broken", listens)
    with pytest.raises(ReloadFailed, match="AssertionError"):
        await host.reload(ID)
    assert listener() == b"v2"


async def test_a_task_that_is_never_cancelled_ends_with_its_generation(plugins, start):
    ticks = """
async def on_load(self):
    async def tick():
        while True:
            with open("journal", "a") as journal:
                print(os.getpid(), file=journal)
            await asyncio.sleep(0.005)
    asyncio.create_task(tick())
"""
    write(plugins, "v1", ticks)
    host = await start()
    pids = [host.status()[ID].pid] + [(await host.reload(ID)).pid for _ in range(10)]
    await eventually(lambda: not any(map(is_alive, pids[:-1])) and journal(plugins)[-1] == str(pids[-1]))
    written = [int(line) for line in journal(plugins)]
    assert written == sorted(written, key=pids.index)


@pytest.mark.parametrize("on_unload", ["time.sleep(600)", "raise ValueError", "os._exit(1)"])
async def test_a_broken_on_unload_does_not_keep_the_fix_out(plugins, start, on_unload):
    plugins.settings("runtime.unload_timeout = 0.3")
    write(plugins, "v1", f"async def on_unload(self): {on_unload}")
    host = await start()
    write(plugins, "v2")
    await host.reload(ID)
    assert await ask(host) == "v2"


async def test_reloads_asked_during_a_swap_merge_into_one_more(plugins, start, turnstile):
    write(plugins, "v1")
    host = await start()
    write(plugins, "v2", "async def on_load(self): await self.ctx.knowledge.search('loading')")
    first = asyncio.create_task(host.reload(ID))
    await turnstile.reached("loading")
    write(plugins, "v3")
    others = [asyncio.create_task(host.reload(ID)) for _ in range(5)]
    await asyncio.sleep(0)
    first.cancel()  # The swap belongs to the plugin, not to whoever asked.
    turnstile.open("loading")
    assert {status.generation for status in await asyncio.gather(*others)} == {3}
    assert await ask(host) == "v3"


@pytest.mark.parametrize("holds", ["", HOLDS])
@pytest.mark.parametrize("call", ["{}", "asyncio.wait_for(asyncio.ensure_future({}), 30)"])
async def test_a_plugin_can_reload_itself_from_a_handler(plugins, start, holds, call):
    reload = call.format("self.ctx.component.reload_plugin(self.ctx.plugin_id)")
    write(plugins, "v1", holds, f"@Tool('renew')\nasync def renew(self): return await {reload}")
    host = await start()
    write(plugins, "v2", LOAD_FAILS)
    assert "no luck" in (await host.call_tool(ID, "renew"))["error"]
    write(plugins, "v2")
    assert await host.call_tool(ID, "renew") == {"success": True}
    assert await ask(host) == "v2"


async def test_a_plugin_can_reload_itself_from_a_task_but_not_from_on_load(plugins, start):
    renews = """
async def on_load(self):
    refusal = await self.ctx.component.reload_plugin(self.ctx.plugin_id)
    assert "own on_load" in refusal["error"]

@Tool('renew')
async def renew(self):
    self.task = asyncio.create_task(self.ctx.component.reload_plugin(self.ctx.plugin_id))
"""
    write(plugins, "v1", renews)
    host = await start()
    write(plugins, "v2")
    await host.call_tool(ID, "renew")
    await eventually(lambda: host.status()[ID].generation == 2)
    assert await ask(host) == "v2"


RELAY = """
@API("relay", public=True)
async def relay(self, path):
    return await self.ctx.api.call(f"{path[0]}.relay", path=path[1:]) if path else VERSION
"""


async def test_a_call_that_the_swap_waits_for_is_not_held(plugins, start, turnstile):
    plugins.settings("runtime.drain_patience = 600")
    round_trip = f"""
@Tool("round_trip")
async def round_trip(self):
    await self.ctx.knowledge.search("running")
    return await self.relay(["acme.other", "{ID}"])

async def on_unload(self):
    Path("journal").write_text(await self.relay(["acme.other", "{ID}"]))
"""
    write(plugins, "v1", RELAY, round_trip)
    write(plugins, "other", RELAY, plugin_id="acme.other")
    host = await start()
    running = asyncio.create_task(host.call_tool(ID, "round_trip"))
    await turnstile.reached("running")
    on_load = f"async def on_load(self): assert await self.relay(['acme.other', '{ID}']) == 'v2'"
    write(plugins, "v2", RELAY, on_load)
    reload = asyncio.create_task(host.reload(ID))
    await eventually(lambda: host.fleet[ID].holding)

    turnstile.open("running")
    assert await running == "v1"
    await reload
    assert journal(plugins) == ["v1"]


async def test_two_swaps_that_call_each_other_do_not_deadlock(plugins, start, turnstile):
    pair = {"acme.left": "acme.right", "acme.right": "acme.left"}
    for plugin_id in pair:
        write(plugins, "v1", RELAY, HOLDS, plugin_id=plugin_id)
    host = await start()
    for plugin_id, other in pair.items():
        on_load = f"""
async def on_load(self):
    await self.ctx.knowledge.search({plugin_id!r})
    assert await self.relay([{other!r}]) == "v2"
"""
        write(plugins, "v2", RELAY, on_load, plugin_id=plugin_id)
    reloads = asyncio.gather(*map(host.reload, pair))
    for plugin_id in pair:
        await turnstile.reached(plugin_id)
    for plugin_id in pair:
        turnstile.open(plugin_id)
    assert [status.generation for status in await reloads] == [2, 2]


async def test_a_rollback_lasts_through_a_restart_until_the_next_reload(plugins, new_host):
    write(plugins, "v1")
    async with new_host() as host:
        with pytest.raises(ReloadFailed, match="no earlier version"):
            await host.rollback(ID)
        write(plugins, "v2")
        await host.reload(ID)
        await host.rollback(ID)
        assert await ask(host) == "v1"
    async with new_host() as host:
        assert await ask(host) == "v1"
        assert "stays rolled back" in host.status()[ID].warnings[-1]
        assert (await host.reload(ID)).generation == 5
        assert await ask(host) == "v2"


@pytest.mark.parametrize("file", ["plugin.py", "_manifest.json"])
async def test_a_host_started_over_broken_source_serves_the_last_good_snapshot(plugins, file, new_host):
    write(plugins, "v1")
    async with new_host():
        plugins.put(ID, file, "{ broken")
    async with new_host() as host:
        assert await ask(host) == "v1"
        assert file in host.status()[ID].error
        assert "the last good version" in host.status()[ID].error


async def test_stopping_the_host_does_not_wait_for_a_hung_candidate(plugins, turnstile, new_host):
    write(plugins, "v1", HOLDS)
    async with new_host() as host:
        write(plugins, "v2", HOLDS, "async def on_load(self): Path('hung').touch(); time.sleep(600)")
        reload = asyncio.create_task(host.reload(ID))
        await eventually((plugins.data(ID) / "hung").exists)
    with pytest.raises(ReloadFailed, match="being stopped"):
        await reload
    assert journal(plugins) == ["unload v1"]


@pytest.mark.parametrize(
    "is_there",
    ["Path('list').exists()", "any(Path().glob('list'))", "any(Path().glob('l*'))", "os.listdir()"],
)
async def test_a_write_by_a_running_call_is_not_missed_by_an_overlap(plugins, start, turnstile, is_there):
    keeps_a_list = f"""
async def on_load(self):
    self.items = Path("list").read_text() if {is_there} else ""
    await self.ctx.knowledge.search(VERSION)

@Tool("add")
async def add(self, item):
    await self.ctx.knowledge.search(item)
    self.items += item
    Path("list").write_text(self.items)
"""
    for name in ("v1", "v2", "b"):
        turnstile.open(name)
    write(plugins, "v1", keeps_a_list)
    host = await start()
    running = asyncio.create_task(host.call_tool(ID, "add", {"item": "a"}))
    await turnstile.reached("a")
    write(plugins, "v2", keeps_a_list)
    reload = asyncio.create_task(host.reload(ID))
    await eventually(lambda: host.fleet[ID].holding or reload.done())
    turnstile.open("a")
    await asyncio.gather(running, reload)
    await host.call_tool(ID, "add", {"item": "b"})
    assert (plugins.data(ID) / "list").read_text() == "ab"


async def test_a_handler_that_reloads_its_plugin_can_go_on_and_frees_its_port(plugins, start):
    body = f"""
async def on_load(self):
    await asyncio.start_server(print, "127.0.0.1", {free_port()})
    assert VERSION != "broken"

@Tool("renew")
async def renew(self):
    answer = await self.ctx.component.reload_plugin(self.ctx.plugin_id)
    return answer["success"], await self.ctx.config.get("bot.nickname")
"""
    write(plugins, "v1", body)
    host = await start()
    for version, success, serving in (("broken", False, "v1"), ("v2", True, "v2")):
        write(plugins, version, body)
        assert await host.call_tool(ID, "renew") == [success, "麦麦"]
        assert await ask(host) == serving


async def test_a_stuck_runner_makes_way_without_waiting_out_its_calls(plugins, start):
    plugins.settings("runtime.drain_patience = 0.05\nruntime.unload_timeout = 0.2")
    write(plugins, "v1", "@Tool('hang')\nasync def hang(self): Path('hung').touch(); time.sleep(600)")
    host = await start()
    hung = asyncio.create_task(host.call_tool(ID, "hang"))
    await eventually((plugins.data(ID) / "hung").exists)
    write(plugins, "v2")
    await host.reload(ID)
    assert await ask(host) == "v2"
    with pytest.raises(CallFailed, match="was stuck"):
        await hung


async def test_a_handler_that_timed_out_finishes_after_an_overlap(plugins, start, turnstile):
    late = (
        "@Tool('late', timeout_ms=50)\nasync def late(self): print(await self.ctx.knowledge.search('late'))"
    )
    write(plugins, "v1", late)
    host = await start()
    with pytest.raises(CallFailed, match="E_TIMEOUT"):
        await host.call_tool(ID, "late")
    await host.reload(ID)
    turnstile.open("late")
    await eventually(lambda: "passed" in log_text(host, ID))


async def test_a_rollback_does_not_double_a_forgotten_timer(plugins, start):
    write(plugins, "v1", HOLDS, "async def on_load(self): asyncio.get_running_loop().call_later(600, print)")
    host = await start()
    before = host.status()[ID].pid
    write(plugins, "v2", LOAD_FAILS)
    with pytest.raises(ReloadFailed):
        await host.reload(ID)
    assert not is_alive(before)
    assert await ask(host) == "v1"
