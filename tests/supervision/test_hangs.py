import asyncio
import os
import signal
import sys

import pytest

from kit import eventually, log_text
from plugbay_host import CallFailed
from plugbay_host.runtime.suspensions import Suspensions
from plugbay_host.settings.limits import Limits

IMPATIENT = "limits = { blocked_warning = 0.1, blocked_timeout = 0.5 }"
PID = """
@Tool("pid")
async def pid(self): return os.getpid()
"""
GUARD = """
@HookHandler("my.hook", error_policy=ErrorPolicy.ABORT, timeout_ms=200)
async def guard(self, do="pass", **_):
    await asyncio.sleep(600) if do == "hang" else exec(do)
"""


@pytest.mark.parametrize("block", ["time.sleep(600)", "sum(range(10**15))"])
async def test_a_blocked_loop_is_located_and_replaced_while_the_chain_goes_on(plugins, start, block):
    plugins.settings('limits.blocked_warning = 0.1\nplugins."a.stuck".limits.blocked_timeout = 0.3')
    hook = '@HookHandler("my.hook", timeout_ms={})\nasync def where_it_sticks(self, **_): return {}'
    plugins.write("a.stuck", hook.format(100, block) + PID)
    plugins.write("b.fine", hook.format(30_000, '{"modified_kwargs": {"seen": True}}') + PID)
    host = await start(hooks=["my.hook"])
    neighbour = host.status()["b.fine"].pid

    assert (await host.fire_hook("my.hook")).kwargs == {"seen": True}
    await eventually(lambda: host.status()["a.stuck"].restarts)
    assert "blocked its event loop" in host.status()["a.stuck"].last_crash
    assert "in where_it_sticks" in host.status()["a.stuck"].last_crash
    assert "in where_it_sticks" in log_text(host, "a.stuck")
    assert await host.call_tool("a.stuck", "pid")
    assert await host.call_tool("b.fine", "pid") == neighbour


async def test_a_handler_may_block_for_as_long_as_its_timeout(plugins, start):
    plugins.settings(IMPATIENT)
    plugins.write("a.slow", '@Tool("work", timeout_ms=30_000)\nasync def work(self): time.sleep(1); return 1')
    host = await start()
    assert await host.call_tool("a.slow", "work") == 1
    await eventually(lambda: "runs again" in log_text(host, "a.slow"))
    assert host.status()["a.slow"].restarts == 0


SUSPENDED_HOST = """
import asyncio, sys
from plugbay_host import Host

async def main():
    async with Host(sys.argv[1]) as host:
        call = asyncio.create_task(host.call_tool("a.fine", "wait"))
        await asyncio.sleep(0.1)
        print("ready", flush=True)
        print(await call, await asyncio.sleep(0.3), host.status()["a.fine"].restarts)

asyncio.run(main())
"""


async def test_a_suspended_host_kills_nobody_and_fails_no_call(plugins, start):
    plugins.settings(IMPATIENT)
    wait = '@Tool("wait", timeout_ms=1000)\nasync def wait(self): return await asyncio.sleep(0.3, "done")'
    plugins.write("a.fine", wait)
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", SUSPENDED_HOST, plugins.home, stdout=asyncio.subprocess.PIPE
    )
    await process.stdout.readline()
    os.kill(process.pid, signal.SIGSTOP)
    await asyncio.sleep(1.4)
    os.kill(process.pid, signal.SIGCONT)
    assert (await process.communicate())[0] == b"done None 0\n"


async def test_a_handler_that_keeps_timing_out_is_suspended_until_a_reload(plugins, start):
    plugins.write("a.slow", GUARD.replace("ABORT", "SKIP"))
    host = await start(hooks=["my.hook"])
    await asyncio.gather(*(host.fire_hook("my.hook", {"do": "hang"}) for _ in range(3)))
    assert not (await host.fire_hook("my.hook")).aborted
    status = host.status()["a.slow"]
    assert (status.calls, status.errors) == (3, 3)
    assert "'guard' is suspended" in status.warnings[0]
    host.fleet["a.slow"].current.kill()
    await host.reload("a.slow")
    await host.fire_hook("my.hook")
    assert (host.status()["a.slow"].calls, host.status()["a.slow"].warnings) == (4, [])


def test_a_suspension_lets_one_call_try_and_doubles_until_one_is_answered():
    now = 0
    suspensions = Suspensions(Limits(), lambda: now)
    assert [suspensions.timed_out("h") for _ in range(4)] == [False, False, True, False]
    admitted = []
    for now in (29, 30, 30, 89, 90):  # noqa: B007
        admitted.append(suspensions.admits("h"))
    assert admitted == [False, True, False, False, True]
    assert suspensions.answered("h")
    assert suspensions.admits("h")


async def test_a_guard_fails_closed_when_it_times_out_and_while_it_is_suspended(plugins, start):
    plugins.write("a.guard", GUARD)
    host = await start(hooks=["my.hook"])
    late = await asyncio.gather(*(host.fire_hook("my.hook", {"do": "hang"}) for _ in range(3)))
    assert all(fired.aborted for fired in late)
    fired = await host.fire_hook("my.hook")
    assert fired.aborted
    assert "is suspended" in fired.failure
    assert "plugbay disable a.guard" in log_text(host, "a.guard")


async def test_a_guard_stays_closed_while_restarting_failed_and_after_a_restart_of_the_host(
    plugins, start, turnstile
):
    on_load = """
async def on_load(self):
    if Path("broken").exists():
        if Path("tried").exists():
            await self.ctx.knowledge.search("again")
        Path("tried").touch()
        raise RuntimeError("broken")
"""
    plugins.write("a.guard", GUARD + on_load)
    host = await start(hooks=["my.hook"])
    assert (await host.fire_hook("my.hook", {"do": "Path('broken').touch(); os._exit(1)"})).aborted
    await turnstile.reached("again")
    assert (await host.fire_hook("my.hook")).aborted
    turnstile.open("again")
    await eventually(lambda: host.status()["a.guard"].state == "failed")
    assert "a.guard is failed" in (await host.fire_hook("my.hook")).failure

    await host.__aexit__()
    host = await start(hooks=["my.hook"])
    assert (await host.fire_hook("my.hook")).aborted
    assert "everything there is stopped" in host.status()["a.guard"].warnings[0]
    await host.disable("a.guard")
    assert not (await host.fire_hook("my.hook")).aborted
    assert host.status()["a.guard"].warnings == []


async def test_calls_past_the_limit_are_refused_and_a_guard_then_fails_closed(plugins, start, turnstile):
    plugins.settings("limits.calls_in_flight = 1")
    plugins.write(
        "a.busy", GUARD + '@Tool("hold")\nasync def hold(self): await self.ctx.knowledge.search("x")'
    )
    host = await start(hooks=["my.hook"])
    held = asyncio.create_task(host.call_tool("a.busy", "hold"))
    await turnstile.reached("x")
    with pytest.raises(CallFailed, match="calls_in_flight"):
        await host.call_tool("a.busy", "hold")
    assert (await host.fire_hook("my.hook")).aborted
    turnstile.open("x")
    await held
