import asyncio
import os
import signal
import sys

import psutil
import pytest

from kit import eventually, is_alive, log_text
from plugbay_host import CallFailed, ErrorCode
from plugbay_host.runtime.crashes import MAX_CRASHES, WINDOW, CrashBudget

ID = "acme.subject"
RUNS = """
@Tool("run")
async def run(self, code):
    print("about to run it", file=sys.stderr)
    return eval(code)
"""


def run(host, code, plugin_id=ID):
    return host.call_tool(plugin_id, "run", {"code": code})


@pytest.mark.parametrize("launcher", ["fork", "spawn"])
@pytest.mark.parametrize(
    ("code", "blame"),
    [("os._exit(3)", "exited with code 3"), ("os.abort()", "killed by SIGABRT"), ("sys.exit()", "code 0")],
)
async def test_a_crash_fails_its_calls_and_the_same_snapshot_restarts(plugins, start, launcher, code, blame):
    plugins.settings(f'runtime.launcher = "{launcher}"')
    plugins.write(ID, RUNS, top="VERSION = 1")
    plugins.write("acme.other", RUNS)
    host = await start()
    other = host.status()["acme.other"].pid
    plugins.write(ID, RUNS, top="VERSION = 2")

    with pytest.raises(CallFailed, match=f"{ID}.*{blame}") as failed:
        await run(host, code)
    assert failed.value.code is ErrorCode.E_DISCONNECTED
    assert "about to run it" in failed.value.message
    assert await run(host, "VERSION") == 1
    status = host.status()[ID]
    assert (status.state, status.restarts) == ("serving", 1)
    assert blame in status.last_crash
    assert await run(host, "os.getpid()", "acme.other") == other


async def test_a_plugin_that_keeps_crashing_is_left_stopped_with_its_reason(plugins, start):
    plugins.write(ID, "async def on_load(self): asyncio.get_running_loop().call_later(0.05, os._exit, 9)")
    host = await start()
    await eventually(lambda: host.status()[ID].state == "failed")
    assert "exited with code 9" in host.status()[ID].error
    with pytest.raises(CallFailed, match="is failed"):
        await run(host, "1")
    plugins.write(ID, RUNS)
    await host.reload(ID)
    assert await run(host, "1") == 1


def test_the_crash_budget_backs_off_and_only_time_refills_it():
    now = 0.0
    budget = CrashBudget(lambda: now)
    assert [budget.spend() for _ in range(MAX_CRASHES + 1)] == [0, 0.05, 0.1, 0.2, 0.4, None]
    now = WINDOW
    assert budget.spend() == 0


@pytest.mark.parametrize(("probation", "survivor"), [(30, 1), (0, 2)])
async def test_a_new_version_that_crashes_gives_way_to_the_one_before(plugins, start, probation, survivor):
    plugins.settings(f"runtime.probation = {probation}")
    plugins.write(ID, RUNS, top="VERSION = 1")
    host = await start()
    plugins.write(ID, RUNS, top="VERSION = 2")
    await host.reload(ID)
    with pytest.raises(CallFailed):
        await run(host, "os._exit(1)")
    assert await run(host, "VERSION") == survivor
    await host.fleet[ID].queue.idle()
    assert ("the version before it" in (host.status()[ID].error or "")) == (survivor == 1)


async def test_junk_on_the_wire_costs_only_that_runner(plugins, start):
    plugins.write(ID, RUNS, top="from plugbay_runner.system import sockets_and_written_files as sockets")
    host = await start()
    with pytest.raises(CallFailed, match="not valid MessagePack"):
        await run(host, "[os.write(each, b'\\xc1') for each in sockets()], time.sleep(600)")
    assert await run(host, "1") == 1
    assert "not valid MessagePack" in log_text(host, ID)


@pytest.mark.parametrize("victim", ["warden", "server", "waiting warden", "waiting runner"])
async def test_runners_outlive_what_forked_them_and_others_can_be_started(plugins, start, victim):
    plugins.write(ID, RUNS)
    plugins.settings('runtime.launcher = "fork"')
    host = await start()
    runner = host.status()[ID].pid
    warden, server, *_ = psutil.Process(runner).parents()
    await eventually(lambda: len(server.children()) == 2)
    [waiting] = set(server.children()) - {warden}
    await eventually(waiting.children)
    processes = {"warden": warden, "server": server, "waiting warden": waiting}
    killed = processes.get(victim) or waiting.children()[0]
    killed.kill()
    await eventually(lambda: not is_alive(killed.pid))
    assert await run(host, "os.getpid()") == runner
    for _ in range(2):
        await host.reload(ID)
    await eventually(lambda: not is_alive(runner))
    assert await run(host, "1") == 1


async def test_a_runner_whose_warden_dies_before_reporting_it_leaves_the_wire_to_the_next(plugins, start):
    plugins.write(ID, RUNS)
    plugins.settings('runtime.launcher = "fork"')
    host = await start()
    warden, server, *_ = psutil.Process(host.status()[ID].pid).parents()
    await eventually(lambda: len(server.children(recursive=True)) == 4)
    [waiting] = set(server.children()) - {warden}
    [runner] = waiting.children()
    waiting.suspend()
    reload = asyncio.create_task(host.reload(ID))
    await eventually(lambda: os.getsid(runner.pid) == runner.pid)
    waiting.kill()
    status = await reload
    await eventually(lambda: not is_alive(runner.pid))
    assert await run(host, "os.getpid()") == status.pid


async def test_launches_that_find_the_fork_server_dead_share_one_successor(plugins, start):
    ids = [f"acme.p{number}" for number in range(9)]
    for plugin_id in ids:
        plugins.write(plugin_id, RUNS)
    plugins.settings('runtime.launcher = "fork"')
    host = await start()
    server = psutil.Process(host.status()[ids[0]].pid).parents()[1]
    os.killpg(server.pid, signal.SIGKILL)
    await eventually(lambda: not is_alive(server.pid))
    reloaded = await asyncio.gather(*map(host.reload, ids))
    assert {status.generation for status in reloaded} == {2}
    assert len({psutil.Process(status.pid).parents()[1].pid for status in reloaded}) == 1


DOOMED_HOST = """
import asyncio, sys
from plugbay_host import Host

async def main():
    async with Host(sys.argv[1]) as host:
        await host.call_tool("acme.parent", "run", {"code": "subprocess.Popen(['sleep', '600']).pid"})
        await host.call_tool("acme.subject", "run", {"code": "Path('spinning').touch(), 9**9**9**9"})

asyncio.run(main())
"""


@pytest.mark.parametrize("launcher", ["fork", "spawn"])
async def test_no_runner_or_grandchild_outlives_a_killed_host(plugins, start, launcher):
    plugins.settings(f'runtime.launcher = "{launcher}"')
    plugins.write(ID, RUNS)
    plugins.write("acme.parent", RUNS, top="import subprocess")
    doomed = await asyncio.create_subprocess_exec(sys.executable, "-c", DOOMED_HOST, plugins.home)
    try:
        await eventually((plugins.data(ID) / "spinning").exists)
        family = psutil.Process(doomed.pid).children(recursive=True)
        assert "sleep" in [process.name() for process in family]
    finally:
        doomed.kill()
        await doomed.wait()
    await eventually(lambda: not any(is_alive(process.pid) for process in family), timeout=5)
    assert await run(await start(), "1") == 1


async def test_a_plugin_that_cannot_restart_holds_up_no_hook_and_can_be_disabled(plugins, start, turnstile):
    body = """
async def on_load(self):
    attempts = len(os.listdir())
    Path(str(attempts)).touch()
    if attempts > 1:
        await self.ctx.knowledge.search("again")
    assert attempts == 0

@HookHandler("my.hook")
async def hook(self, **_): os._exit(1)
"""
    plugins.write(ID, body)
    host = await start(hooks=["my.hook"])
    await host.fire_hook("my.hook")
    await turnstile.reached("again")
    assert not (await host.fire_hook("my.hook")).aborted
    disabling = asyncio.create_task(host.disable(ID))
    turnstile.open("again")
    assert (await disabling).state == "disabled"
    assert len(list(plugins.data(ID).iterdir())) == 3
