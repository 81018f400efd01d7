"""What an install must not take in, and what a purge must not leave."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from command_line import plugbay
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.plugins import market
from plugbay_host.plugins.download import DownloadFailed
from plugbay_host.plugins.snapshot import SnapshotStore

ID = "acme.notes"
BUSY = """
async def on_load(self):
    await self.ctx.knowledge.save("Ann has a puppy", shared=True)
    await self.ctx.db.save("notes", {"n": 1})
    await self.ctx.gateway.update_state("wire", ready=True, account_id="10001")
@MessageGateway("duplex", name="wire", platform="qq")
async def wire(self, **_): pass
@HookHandler("tool.call.before", error_policy="abort")
async def guard(self, **_): pass
"""


def rows_naming(path, text):
    with closing(sqlite3.connect(path)) as database:
        return [line for line in database.iterdump() if text in line]


async def test_a_purge_leaves_nothing_of_the_plugin_and_all_of_another(start, plugins, releases, install):
    host = await start()
    capabilities = ["knowledge.save", "database.save"]
    await install(host, releases.folder("1.0", BUSY, capabilities=capabilities))
    await host.back_ends.memory.save("Bo grows rice", "plugin:other", "")
    host.logs.write(ID, 1, "info", "host", "Hello")
    tool = next(each for each in host.fleet[ID].current.components.values() if each.type == "TOOL")
    await host.operations.switches.set(tool, False)
    memories = host.home.state / "knowledge.db"
    assert rows_naming(memories, "puppy")

    await host.installer.uninstall(ID, purge=True)

    assert await host.operations.timeline.of(ID) == [] and not host.operations.switches.is_set(tool)
    assert list(plugins.home.rglob(f"*{ID}*")) == []
    assert [row for row in rows_naming(host.home.database, ID) if '"grants"' not in row] == []
    assert not rows_naming(memories, ID) and rows_naming(memories, "Bo grows rice")


async def test_a_purge_waits_for_a_snapshot_that_is_being_saved(
    start, plugins, releases, install, monkeypatch
):
    save, saved = SnapshotStore.save, []

    def slow_save(*arguments):
        time.sleep(0.3)
        saved.append(save(*arguments))

    monkeypatch.setattr(SnapshotStore, "save", slow_save)
    host = await start()
    await install(host, releases.folder("1.0"))
    await host.installer.uninstall(ID, purge=True)
    assert saved and list(plugins.home.rglob(f"*{ID}*")) == []


async def test_a_source_may_not_overlap_the_home(start, plugins, install):
    folder = plugins.write(ID, files={"scores.json": "played"})
    host = await start()
    with pytest.raises(PlugbayError, match="is in plugins/ already"):
        await install(host, folder, upgrading=ID)
    for outer in (plugins.home, plugins.home.parent):
        with pytest.raises(PlugbayError, match="contains the home"):
            await install(host, outer)
    await host.installer.uninstall(ID)
    assert (folder / "scores.json").read_text() == "played"


@pytest.mark.parametrize("text", ["~nobody-here/notes", "./" + "a" * 300])
async def test_a_path_that_cannot_exist_is_no_source(start, install, text):
    with pytest.raises(PlugbayError, match="no such folder or file"):
        await install(await start(), text)


async def test_a_market_that_is_down_is_not_asked_by_every_caller(plugins, monkeypatch):
    asked = []

    async def down(url, *_, **__):
        asked.append(url)
        raise DownloadFailed(url, "timed out.")

    monkeypatch.setattr(market, "download", down)
    index = market.Market(Home(plugins.home), "http://127.0.0.1/plugins.json")
    for refresh, requests in ((False, 1), (False, 1), (True, 2)):
        with pytest.raises(PlugbayError, match="timed out"):
            await index.load(refresh=refresh)
        assert len(asked) == requests


def test_doctor_goes_on_past_damaged_records_and_a_locked_home(plugins):
    home = Home(plugins.home)
    plugins.write(ID, capabilities=[])
    plugins.write("b.sound", capabilities=[])
    (records := home.state / "installs" / ID).mkdir(parents=True)
    (records / "receipt.json").write_text("{")
    with home.lock():
        locked, damaged = json.loads(plugbay(home.root, "doctor", "--json", status=1).stdout)
    assert "Only the plugins' files" in locked["problem"] and damaged["plugin"] == ID

    (records / "receipt.json").rename(records / "journal.json")
    [unsettled] = json.loads(plugbay(home.root, "doctor", "--json", status=1).stdout)
    assert "cannot be settled" in unsettled["problem"]
