"""Installs, upgrades and removals in a running host."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kit import eventually, is_alive
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.config_file import ConfigFile
from plugbay_host.plugins.environments import index_settings
from plugbay_host.plugins.install.sources import parse_source

ID = "acme.notes"
HERE = "import sqlite3\nHERE = Path(__file__).parent"
FAILS_TO_LOAD = 'async def on_load(self): raise RuntimeError("no luck")'
WRITER = """
async def on_load(self):
    self.log = open(HERE / "seed.log", "a")
    self.db = sqlite3.connect(HERE / "notes.db")
    self.db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE IF NOT EXISTS notes (n)")
async def on_unload(self):
    self.log.write("bye\\n")
    self.log.close()
    self.db.close()
    (HERE / "state.json").write_text("saved")
@Tool("note", description="Write")
async def note(self, n, **_):
    with self.db:
        self.db.execute("INSERT INTO notes VALUES (?)", [n])
    (HERE / "notes").mkdir(exist_ok=True)
    (HERE / "notes" / str(n)).touch()
    (Path(self.ctx.paths.data_dir) / "last").write_text(str(n))
"""


def standing(host):
    """Without the readings of memory and CPU, which change by themselves."""
    status = host.status()[ID]
    return status.state, status.generation, status.pid, status.version, status.error


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def test_a_plugin_that_never_loaded_can_be_configured_upgraded_and_removed(
    start, plugins, releases, install
):
    host = await start()
    broken = releases.zip("1.0", top="raise ValueError('no luck')")
    result = await install(host, broken)
    assert result.state == host.status()[ID].state == "failed" and "no luck" in result.error
    await host.installer.uninstall(ID)
    assert host.status() == {}

    await install(host, broken)
    ConfigFile(plugins.folder(ID)).set("notes.limit", 3)
    assert (await install(host, releases.zip("2.0"))).state == "serving"
    assert ConfigFile(plugins.folder(ID)).read()["notes"] == {"limit": 3}


async def test_nothing_written_is_lost_from_upgrade_to_reinstall(start, plugins, releases, install):
    def release(version):
        seeds = ("seed.log", "state.json", "scores.json", "template.txt", f"only/{version}.txt")
        files = dict.fromkeys(seeds, f"{version}\n") | {"config.toml": f"shipped = {version}"}
        return releases.zip(version, WRITER, top=HERE, files=files)

    host, folder, notes = await start(), plugins.folder(ID), []
    await install(host, release("1.0"))
    (folder / "scores.json").write_text("played")

    async def note():
        await host.call_tool(ID, "note", {"n": len(notes)})
        notes.append(len(notes))

    await note()
    upgrade = asyncio.create_task(install(host, release("2.0")))
    while not upgrade.done():
        await note()
    assert sorted(upgrade.result().kept) == ["scores.json", "seed.log"]
    assert await host.call_tool(ID, "version") == "2.0"
    assert [path.name for path in (folder / "only").iterdir()] == ["2.0.txt"]
    assert (folder / "template.txt").read_text() == "2.0\n"

    await host.rollback(ID)
    assert await host.call_tool(ID, "version") == "1.0"
    await host.installer.uninstall(ID)
    assert host.status() == {} and not (folder / "plugin.py").exists() and not (folder / "only").exists()
    await install(host, release("3.0"))
    await host.disable(ID)

    texts = [(folder / name).read_text() for name in ("seed.log", "state.json", "scores.json", "config.toml")]
    assert texts == ["1.0\n" + "bye\n" * 4, "saved", "played", "shipped = 1.0"]
    with closing(sqlite3.connect(folder / "notes.db")) as database:
        assert [n for (n,) in database.execute("SELECT n FROM notes")] == notes
    assert len(list((folder / "notes").iterdir())) == len(notes)
    assert (plugins.data(ID) / "last").read_text() == str(notes[-1])


async def test_a_failed_upgrade_changes_nothing_and_the_watcher_adds_no_swap(
    start, plugins, releases, install
):
    host = await start(watch=True)
    await install(host, releases.zip("1.0", files={"old.py": "", "a.txt": "1", "shape": "file"}))
    before, status = contents(plugins.home / "plugins"), standing(host)
    files = {"new/deep.py": "", "a.txt": "2", "shape/inner.txt": "folder"}
    for version, options in {"2.0": {"top": "import"}, "2.1": {"body": FAILS_TO_LOAD}}.items():
        with pytest.raises(PlugbayError, match="old version is back in place and still serves"):
            await install(host, releases.zip(version, files=files, **options))
        assert contents(plugins.home / "plugins") == before

    async def watcher_has_caught_up(marker):
        plugins.write(marker)
        await eventually(lambda: marker in host.status())
        await host.fleet[ID].queue.idle()

    await watcher_has_caught_up("first")
    assert standing(host) == status
    await install(host, releases.zip("3.0", files=files))
    upgraded = standing(host)
    await watcher_has_caught_up("second")
    assert standing(host) == upgraded and (plugins.folder(ID) / "shape/inner.txt").exists()
    await install(host, releases.zip("4.0", files={"shape": "file again"}))
    assert (plugins.folder(ID) / "shape").read_text() == "file again"


async def test_after_a_failed_handover_the_old_version_has_its_own_assets(start, releases, install):
    body = """
async def on_load(self): self.text = (HERE / "a.txt").read_text()
async def on_unload(self): self.text = None
@Tool("text", description="Read")
async def read(self, **_): return self.text
"""
    host = await start()
    await install(host, releases.zip("1.0", body, top=HERE, files={"a.txt": "1"}))
    with pytest.raises(PlugbayError, match="no luck"):
        await install(host, releases.zip("2.0", FAILS_TO_LOAD, files={"a.txt": "2"}))
    assert await host.call_tool(ID, "text") == "1"


async def test_an_upgrade_asks_only_for_what_is_new_and_a_plan_is_used_once(
    start, plugins, releases, install
):
    plugins.write("by-hand", id=ID, capabilities=["send.text"], files={"stale.py": "", "mine.txt": ""})
    host = await start()
    source = parse_source(
        str(releases.zip("2.0", top="import socket", capabilities=["send.text", "send.image"]))
    )
    with pytest.raises(PlugbayError, match=f"Use its plugin's id: {ID}"):
        await host.installer.staging.stage(source, upgrading="by-hand")
    plan, rival = [await host.installer.staging.stage(source, upgrading=ID) for _ in range(2)]
    assert (plan.replaces, plan.new.capabilities, plan.new.network) == ("1.0.0", ["send.image"], True)
    assert Path((await host.installer.commit(plan.token)).saved, "stale.py").exists()
    assert set(contents(plugins.folder("by-hand"))) == {"_manifest.json", "plugin.py", "mine.txt"}
    for token, reason in [(plan.token, "was used"), (rival.token, "has changed"), ("..", "was used")]:
        with pytest.raises(PlugbayError, match=reason):
            await host.installer.commit(token)

    # The plugin can edit its manifest, so that is not what was agreed to.
    plugins.put("by-hand", "_manifest.json", json.dumps({"id": ID, "capabilities": ["llm.generate"]}))
    source = parse_source(str(releases.zip("3.0", capabilities=["send.image", "llm.generate"])))
    assert (await host.installer.staging.stage(source)).new.capabilities == ["llm.generate"]


async def test_a_disabled_plugin_is_upgraded_and_stays_disabled(start, releases, install):
    host = await start()
    await install(host, releases.zip("1.0"))
    await host.disable(ID)
    with pytest.raises(PlugbayError, match="failed to load"):
        await install(host, releases.zip("2.0", top="import"))
    assert (await install(host, releases.zip("3.0"))).state == "disabled"
    assert (await host.enable(ID)).version == "3.0"


async def test_a_broken_config_or_a_missing_plugin_does_not_bar_an_upgrade(start, plugins, releases, install):
    host = await start()
    await install(host, releases.zip("1.0", needs=["absent"]))
    assert "absent" in (await install(host, releases.zip("2.0", needs=["absent"]))).error
    plugins.put(ID, "config.toml", "[unclosed")
    assert "config.toml" in (await install(host, releases.zip("3.0"))).error
    assert host.status()[ID].version == "3.0"


async def test_packages_that_cannot_be_had_leave_the_home_as_it_was(start, plugins, releases, install):
    plugins.settings("[packages]\noffline = true")
    host = await start()
    await install(host, releases.zip("1.0"))
    before = contents(plugins.home / "plugins"), [ID], standing(host)
    with pytest.raises(PlugbayError, match="acme-absent"):
        await install(host, releases.zip("2.0", files={"requirements.txt": "acme-absent"}))
    assert (contents(plugins.home / "plugins"), list(host.status()), standing(host)) == before


async def test_pips_no_index_is_named_as_the_cause(start, releases, install, monkeypatch):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(index_settings, "_uv_settings_files", list)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(PlugbayError, match="no-index is on"):
        await install(await start(), releases.zip("1.0", files={"requirements.txt": "acme-absent"}))


async def test_no_planted_link_is_followed(start, plugins, releases, install, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "a.txt").write_text("1")
    host, folder = await start(), plugins.folder(ID)
    await install(host, releases.zip("1.0", files={"assets/a.txt": "1", "b.txt": "1", "util.py": "1"}))
    shutil.rmtree(folder / "assets")
    for name, target in {"assets": outside, "b.txt": outside / "a.txt", "util.py": outside / "a.txt"}.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(target)
    (plugins.data(ID) / "link").symlink_to(outside)
    with pytest.raises(PlugbayError, match="assets: is a link"):
        await install(host, releases.zip("2.0", files={"assets/code.py": ""}))
    await install(host, releases.zip("3.0", files={"assets/a.txt": "3", "b.txt": "3", "util.py": "3"}))
    assert (folder / "util.py").read_text() == "3"
    await host.installer.uninstall(ID, purge=True)
    assert contents(outside) == {"a.txt": b"1"}


async def test_purge_stops_the_runner_first_and_reports_what_is_left(
    start, plugins, releases, install, monkeypatch
):
    host = await start()
    await install(host, releases.zip("1.0", WRITER, top=HERE))
    await host.call_tool(ID, "note", {"n": 1})
    pid, rmtree = host.status()[ID].pid, shutil.rmtree

    def stubborn(path, ignore_errors=False):
        assert not is_alive(pid)
        if path != plugins.data(ID):
            rmtree(path, ignore_errors)
        elif not ignore_errors:
            raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", stubborn)
        with pytest.raises(PlugbayError, match=f"{plugins.data(ID)}: Permission denied"):
            await host.installer.uninstall(ID, purge=True)
    await host.installer.uninstall(ID, purge=True)
    assert list(plugins.home.rglob(f"*{ID}*")) == []


@pytest.mark.parametrize("form", ["folder", "zip"])
async def test_nothing_that_a_used_copy_brings_is_lost(start, plugins, releases, install, form):
    written = {"scores.json": "played", "data/notes.txt": "mine"}
    host, folder = await start(), plugins.folder(ID)
    await install(host, getattr(releases, form)("1.0", files=written))

    source = parse_source(str(releases.zip("2.0", files={"scores.json": "{}"})))
    plan = await host.installer.staging.stage(source)
    first = Path((await host.installer.commit(plan.token)).saved)
    assert "scores.json" in plan.warnings[0] and str(first.parent) in plan.warnings[0]
    second = Path((await install(host, releases.zip("3.0", files={"scores.json": "[]"}))).saved)
    assert (await install(host, releases.zip("4.0", files={"scores.json": "[]"}))).saved is None
    last = Path((await host.installer.uninstall(ID)).saved)

    assert [(each / "scores.json").read_text() for each in (first, second, last)] == ["played", "{}", "[]"]
    assert ((folder if form == "folder" else first) / "data/notes.txt").read_text() == "mine"


async def test_new_instructions_and_roles_need_consent(start, releases):
    def release(version, *prompts, **fields):
        declared = [{"id": name, "trigger": [name], "systemPrompt": version} for name in prompts]
        return parse_source(str(releases.zip(version, prompts=declared, **fields)))

    host = await start()
    stage = host.installer.staging.stage
    await host.installer.commit((await stage(release("1.0", "terse"))).token)
    assert not (await stage(release("1.1", "terse"))).new.is_anything
    new = (await stage(release("2.0", "terse", "rude"))).new
    assert new.is_anything and new.instructions == ["prompt rude"]
    new = (await stage(release("3.0", plugin_type="adapter", llm_providers=[{"client_type": "x"}]))).new
    assert new.is_anything and new.roles == ["adapter", "model provider x"]


async def test_a_shipped_config_does_not_keep_assets_from_being_upgraded(start, plugins, releases, install):
    host = await start()
    for version in ("1.0", "2.0"):
        await install(host, releases.folder(version, files={"config.toml": "", "card.html": version}))
    assert (plugins.folder(ID) / "card.html").read_text() == "2.0"
