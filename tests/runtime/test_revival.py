"""A rollback leaves the plugin as alive as it was, even if it was written to be loaded only once."""

import pytest

from kit import eventually, is_alive, log_text
from plugbay_host import ReloadFailed

ID = "acme.worker"
TOP = """
import sqlite3
from concurrent.futures import ThreadPoolExecutor
STOPPED = False

class Part:
    def __init__(self):
        self.stop = asyncio.Event()
"""
BODY = """
def __init__(self):
    super().__init__()
    self.stopped, self.part, self.stops = False, Part(), []
    self.pool, self.store = ThreadPoolExecutor(1), sqlite3.connect({store!r})

async def on_load(self):
    {load}
    self.task = asyncio.create_task(self.work())

async def work(self):
    {work}

async def on_unload(self):
    global STOPPED
    {unload}

@Tool("healthy")
async def healthy(self, **_):
    self.store.execute("select 1")
    stopped = self.stopped or STOPPED or self.part.stop.is_set() or self.task.done()
    return not stopped and not self.pool._shutdown
"""
FOREVER = "await asyncio.Event().wait()"


async def roll_back(plugins, start, *, unload, load="pass", work=FOREVER):
    """Returns the host, and whether the old runner still serves."""
    store = "store.db" if "store" in unload else ":memory:"
    plugins.write(ID, BODY.format(load=load, work=work, unload=unload, store=store), top=TOP)
    host = await start()
    pid = host.status()[ID].pid
    plugins.write(ID, "async def on_load(self): raise RuntimeError('broken')")
    with pytest.raises(ReloadFailed, match="broken"):
        await host.reload(ID)
    assert await host.call_tool(ID, "healthy") is True
    assert host.status()[ID].restarts == 0
    return host, host.status()[ID].pid == pid


@pytest.mark.parametrize(
    ("unload", "named"),
    [
        ("self.stopped = True", "self.stopped = False"),
        ("STOPPED = True", "STOPPED = False"),
        ("self.part.stop.set()", "self.part.stop._value = False"),
        ("self.pool.shutdown()", "self.pool._shutdown = False"),
        ("self.store.close()", "open file"),
        ("self.stops.append(1)", "the task Subject.work"),
    ],
)
async def test_what_a_second_on_load_does_not_bring_back_gets_a_new_runner(plugins, start, unload, named):
    host, same_runner = await roll_back(plugins, start, unload=unload, work=f"if not self.stops: {FOREVER}")
    assert not same_runner
    assert named in log_text(host, ID)


async def test_a_plugin_that_loads_twice_keeps_its_runner(plugins, start):
    _, same_runner = await roll_back(
        plugins, start, load="self.stopped = False", unload="self.stopped = True"
    )
    assert same_runner


@pytest.mark.parametrize(("load", "unloads"), [("pass", "xx"), ("assert not self.stopped", "x")])
async def test_the_call_that_asked_for_the_reload_outlasts_the_new_runner(plugins, start, load, unloads):
    unload = "self.stopped = True; open('unloads', 'a').write('x')"
    renew = """
@Tool("renew")
async def renew(self): return await self.ctx.component.reload_plugin(self.ctx.plugin_id)
"""
    plugins.write(ID, BODY.format(load=load, work=FOREVER, unload=unload, store=":memory:") + renew, top=TOP)
    host = await start()
    pid = host.status()[ID].pid
    plugins.write(ID, "async def on_load(self): raise RuntimeError('broken')")

    assert "broken" in (await host.call_tool(ID, "renew"))["error"]
    assert await host.call_tool(ID, "healthy") is True
    await eventually(lambda: not is_alive(pid))
    assert (plugins.data(ID) / "unloads").read_text() == unloads
    assert host.status()[ID].restarts == 0
