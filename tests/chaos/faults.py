"""Each fault takes the arena and its victim, and returns once the host has dealt with it."""

import asyncio
import os
import resource
import signal
import sqlite3
from contextlib import closing, contextmanager, suppress

import psutil

from kit import eventually
from plugbay_host import CallFailed


def survived(how):
    async def fault(arena, victim):
        pid = arena.pid(victim)
        await arena.host.call_tool(victim, "misbehave", {"how": how})
        assert await arena.host.call_tool(victim, "pid") == pid

    return fault


def fatal(how, reason):
    async def fault(arena, victim):
        restarts = arena.status(victim).restarts
        with suppress(CallFailed):
            await arena.host.call_tool(victim, "misbehave", {"how": how})
        await eventually(lambda: arena.status(victim).restarts > restarts)
        assert reason in arena.status(victim).last_crash, arena.status(victim).last_crash

    return fault


async def hanging_hook(arena, victim):
    await arena.host.call_tool(victim, "misbehave", {"how": "hang_hook"})
    for _ in range(arena.host.settings.limits.handler_timeouts):
        await arena.host.fire_hook(arena.hook(victim))
    assert "is suspended" in "".join(arena.status(victim).warnings)
    await arena.host.reload(victim)


async def hanging_commands(arena, victim):
    for _ in range(150):
        await asyncio.gather(*(arena.tell(f"/hang {arena.name(victim)}") for _ in range(8)))
    await eventually(lambda: not arena.host.fleet[victim].current.running_calls())


async def catastrophic_pattern(arena, victim):
    for _ in range(20):
        await arena.tell(f"/match {arena.name(victim)} {'a' * 60}!")
    await eventually(lambda: "ran for over" in "".join(arena.status(victim).warnings))


async def dead_fork_server(arena, victim):
    await arena.host.reload(victim)
    (server,) = (each for each in psutil.Process(arena.pid(victim)).parents() if each.ppid() == os.getpid())
    server.send_signal(signal.SIGKILL)
    await asyncio.sleep(0.05)
    await arena.host.reload(victim)


async def suspended_host(arena, victim):
    pause = arena.host.settings.limits.blocked_timeout + 0.5
    script = f"kill -STOP {os.getpid()}; sleep {pause}; kill -CONT {os.getpid()}"
    await (await asyncio.create_subprocess_exec("sh", "-c", script)).wait()


async def locked_database(arena, victim):
    with closing(sqlite3.connect(arena.host.home.database, check_same_thread=False)) as other:
        await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
        await asyncio.sleep(0.5)


@contextmanager
def no_disk_space():
    """Every write to a file by this process fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def full_disk(arena, victim):
    async with arena.reloading:
        with no_disk_space():
            await asyncio.sleep(0.5)


OF_PLUGINS = {
    "exit": fatal("exit", "exited with code 3"),
    "abort": fatal("abort", "SIGABRT"),
    "segfault": fatal("segfault", "SIGSEGV"),
    "blocked loop": fatal("sleep", "blocked its event loop"),
    "busy loop": fatal("spin", "blocked its event loop"),
    "memory": fatal("allocate", "limits.memory_mb"),
    "child's memory": fatal("allocate_in_child", "limits.memory_mb"),
    "junk": fatal("junk", "not valid MessagePack"),
    "ballooning message": fatal("balloon", "too many values"),
    "lying headers": fatal("lying_headers", "too many values"),
    "stops reading": fatal("stop_reading", "limits."),
    "slow to decode": survived("slow_to_decode"),
    "many slow to decode": survived("slow_in_pieces"),
    "stdout flood": survived("flood_stdout"),
    "log flood": survived("flood_log"),
    "long stderr line": survived("long_line"),
    "capability flood": survived("flood_calls"),
    "warning flood": survived("flood_warnings"),
    "largest answer": survived("largest_answer"),
    "largest result": survived("largest_result"),
    "hanging hook": hanging_hook,
    "hanging commands": hanging_commands,
    "catastrophic pattern": catastrophic_pattern,
    "dead fork server": dead_fork_server,
}
# Every message waits for as long as one of these lasts. None may be lost.
OF_THE_MACHINE = {
    "suspended host": suspended_host,
    "locked database": locked_database,
    "full disk": full_disk,
}
FAULTS = OF_PLUGINS | OF_THE_MACHINE
