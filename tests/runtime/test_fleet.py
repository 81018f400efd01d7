import asyncio

import pytest

from kit import eventually
from plugbay_host import ReloadFailed
from plugbay_sdk.capabilities.knowledge import KnowledgeSearch

ORDERED = """
async def on_load(self): await self.ctx.knowledge.search(f"load {self.ctx.plugin_id}")
async def on_unload(self): await self.ctx.knowledge.search(f"unload {self.ctx.plugin_id}")
"""


def states(host):
    return {plugin_id: status.state for plugin_id, status in host.status().items()}


def recording(host, journal):
    async def record(call, caller):
        journal.append(call.query)
        return ""

    host.capabilities.provide(KnowledgeSearch, record)
    return host


async def test_dependencies_load_first_and_unload_last(plugins, new_host):
    plugins.write("a.top", ORDERED, needs=["b.middle"])
    plugins.write("b.middle", ORDERED, needs=["c.base"])
    plugins.write("c.base", ORDERED)
    up = ["load c.base", "load b.middle", "load a.top"]
    down = ["unload a.top", "unload b.middle", "unload c.base"]
    journal = []
    async with recording(new_host(), journal) as host:
        top = host.status()["a.top"].pid
        await host.reload("c.base")
        assert host.status()["a.top"].pid == top

        await host.disable("c.base")
        assert states(host) == {"a.top": "inactive", "b.middle": "inactive", "c.base": "disabled"}
        assert "'c.base', which is disabled" in host.status()["b.middle"].error
        await host.enable("c.base")
        await eventually(lambda: states(host)["a.top"] == "serving")
    assert journal == [*up, "unload c.base", "load c.base", *down, *up, *down]


async def test_each_unloadable_plugin_shows_its_own_reason(plugins, start):
    plugins.write("a.good")
    plugins.write("a.lonely", needs=["a.absent"])
    plugins.write("a.chicken", needs=["a.egg"])
    plugins.write("a.egg", needs=["a.chicken"])
    plugins.write("a.broken", top="raise ValueError('at import')")
    plugins.write("a.behind", needs=["a.broken"])
    plugins.write("a.config", files={"config.toml": "size = "})
    plugins.write("nameless", files={"_manifest.json": '{"manifest_version": 2}'})
    host = await start()

    reasons = {
        "a.lonely": "'a.absent'",
        "a.chicken": "cycle",
        "a.egg": "cycle",
        "a.broken": "at import",
        "a.behind": "'a.broken', which is failed",
        "a.config": "config.toml",
        "nameless": "id",
    }
    assert states(host) == dict.fromkeys(reasons, "failed") | {"a.good": "serving"}
    for plugin_id, reason in reasons.items():
        assert reason in host.status()[plugin_id].error

    plugins.write("a.broken")
    await host.reload("a.broken")
    await eventually(lambda: states(host)["a.behind"] == "serving")


async def test_a_new_version_with_a_missing_dependency_leaves_the_old_one_serving(plugins, start):
    plugins.write("a.good")
    host = await start()
    plugins.write("a.good", needs=["a.absent"])
    with pytest.raises(ReloadFailed, match=r"'a\.absent'.*\nGeneration 1"):
        await host.reload("a.good")


async def test_disabling_outlasts_a_restart_and_enabling_shows_each_state(
    plugins, start, turnstile, new_host
):
    plugins.write("a.slow")
    async with new_host() as host:
        await host.disable("a.slow")
    plugins.write("a.slow", "async def on_load(self): await self.ctx.knowledge.search('loading')")
    host = await start()
    assert states(host) == {"a.slow": "disabled"}
    with pytest.raises(ReloadFailed, match=r"plugbay enable a\.slow"):
        await host.reload("a.slow")

    enabling = asyncio.create_task(host.enable("a.slow"))
    await turnstile.reached("loading")
    assert states(host) == {"a.slow": "starting"}
    turnstile.open("loading")
    assert (await enabling).state == "serving"


async def test_a_dependant_that_was_still_starting_stops_with_its_dependency(plugins, start, turnstile):
    plugins.write("a.base")
    host = await start()
    plugins.write("b.top", "async def on_load(self): await self.ctx.knowledge.search('up')", needs=["a.base"])
    await host.fleet.scan()
    await turnstile.reached("up")
    await host.disable("a.base")
    turnstile.open("up")
    await eventually(lambda: states(host)["b.top"] == "inactive")


async def test_a_fault_of_the_hosts_own_fails_the_load_and_hangs_nothing(plugins, start):
    plugins.write("a.good")
    host = await start()
    await host.disable("a.good")
    host._board.catalog.checks.append(lambda candidate: 1 / 0)
    with pytest.raises(ReloadFailed, match="division by zero"):
        await host.enable("a.good")
    assert states(host) == {"a.good": "failed"}
