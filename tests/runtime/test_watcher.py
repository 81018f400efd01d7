import os
import shutil
import tomllib

import pytest

from kit import eventually, log_text
from plugbay_host import ReloadFailed
from plugbay_host.runtime.configuration import Configuration

ID = "acme.subject"
TOP = """
VERSION = {version}
class Section(PluginConfigBase):
    enabled: bool = {enabled}
    config_version: str = "{version}.0"
    size: int = Field(1, description="How big.")
    {extra}
class Config(PluginConfigBase):
    plugin: Section = Field(default_factory=Section)
"""
BODY = """
config_model = Config

async def on_config_update(self, scope, config_data, version):
    print("updated", scope, config_data["plugin"]["size"], self.config.plugin.size)

@Tool("facts")
async def facts(self): return VERSION, self.config.plugin.size

@Tool("litter")
async def litter(self):
    here = Path(__file__).parent
    (here / "data").mkdir()
    for name in ("data/script.py", "notes.txt", "generated.py"):
        (here / name).write_text("x = 1")
"""


def write(plugins, version=1, *, plugin_id=ID, enabled=True, extra="", body=""):
    return plugins.write(
        plugin_id, BODY + body, top=TOP.format(version=version, enabled=enabled, extra=extra)
    )


def status(host, plugin_id=ID):
    return host.status().get(plugin_id)


async def test_a_saved_error_is_reported_and_its_fix_loads_unaided(plugins, start):
    write(plugins)
    write(plugins, plugin_id="acme.other")
    host = await start(watch=True)
    other = status(host, "acme.other").pid

    plugins.put(ID, "plugin.py", "\ndef broken(:")
    assert "plugin.py:2" in await eventually(lambda: status(host).error)
    assert await host.call_tool(ID, "facts") == [1, 1]
    write(plugins, 2)
    await eventually(lambda: status(host).error is None)
    assert await host.call_tool(ID, "facts") == [2, 1]
    assert status(host, "acme.other").pid == other


async def test_a_file_name_that_is_not_utf8_does_not_end_the_watch(plugins, start):
    folder = write(plugins)
    host = await start(watch=True)
    for version in (2, 3):  # The first shows that the watch has begun.
        write(plugins, version)
        await eventually(lambda version=version: status(host).generation == version)
        (folder / os.fsdecode("运势.txt".encode("gbk"))).touch()
    assert await host.call_tool(ID, "facts") == [3, 1]


async def test_added_and_removed_folders_start_and_stop(plugins, start):
    host = await start(watch=True)
    folder = write(plugins)
    await eventually(lambda: status(host) and status(host).state == "serving")
    shutil.rmtree(folder)
    await eventually(lambda: host.status() == {})


async def test_a_linked_folder_is_watched_where_it_really_is(plugins, start, tmp_path):
    real = write(plugins).rename(tmp_path / "checkout")
    plugins.folder(ID).symlink_to(real)
    host = await start(watch=True)
    for version in (2, 3):
        write(plugins, version)
        await eventually(lambda: status(host).generation == version)  # noqa: B023
    assert await host.call_tool(ID, "facts") == [3, 1]


async def test_config_updates_live_and_what_the_plugin_writes_reloads_nothing(plugins, start):
    config = write(plugins) / "config.toml"
    host = await start(watch=True)
    assert "# How big." in config.read_text()
    plugins.put(ID, "config.toml", "[plugin]\nsize = 4 # mine\n")
    await eventually(lambda: "updated self 4 4" in log_text(host, ID))

    await host.call_tool(ID, "litter")
    for bad, named in (("size = ", "line 2"), ("size = 'big'", "plugin.size")):
        plugins.put(ID, "config.toml", f"[plugin]\n{bad}\n")
        await eventually(lambda: named in (status(host).error or ""))  # noqa: B023
        assert await host.call_tool(ID, "facts") == [1, 4]
        assert config.read_text() == f"[plugin]\n{bad}\n"

    config.unlink()
    await eventually(lambda: "updated self 1 1" in log_text(host, ID))
    assert config.exists()
    assert (status(host).generation, status(host).error) == (1, None)


async def test_the_config_file_switches_a_plugin_on_and_off(plugins, start):
    config = write(plugins, enabled=False) / "config.toml"
    host = await start(watch=True)
    assert status(host).state == "disabled"
    assert (await host.enable(ID)).state == "serving"
    assert tomllib.loads(config.read_text())["plugin"]["enabled"] is True
    for enabled, state in (("false", "disabled"), ("true", "serving")):
        plugins.put(ID, "config.toml", f"[plugin]\nenabled = {enabled}\n")
        await eventually(lambda: status(host).state == state)  # noqa: B023


async def test_a_version_that_fails_leaves_the_config_file_as_it_was(plugins, start):
    config = write(plugins) / "config.toml"
    host = await start()
    before = config.read_bytes()
    write(plugins, 2, extra="colour: str = 'red'", body="async def on_load(self): raise ValueError")
    with pytest.raises(ReloadFailed):
        await host.reload(ID)
    assert config.read_bytes() == before
    write(plugins, 2, extra="colour: str = 'red'")
    await host.reload(ID)
    assert tomllib.loads(config.read_text())["plugin"]["colour"] == "red"


async def test_a_version_refused_for_its_config_loads_once_that_is_repaired(plugins, start):
    write(plugins)
    plugins.put(ID, "config.toml", "[plugin]\ncolour = 'red'\n")
    host = await start(watch=True)
    write(plugins, 2, extra="colour: int = 0")
    assert "plugin.colour" in await eventually(lambda: status(host).error)
    plugins.put(ID, "config.toml", "[plugin]\ncolour = 7\n")
    await eventually(lambda: status(host).error is None)
    assert await host.call_tool(ID, "facts") == [2, 1]


async def test_the_plugins_folder_may_be_replaced_as_a_whole(plugins, start):
    write(plugins)
    host = await start(watch=True)
    write(plugins, 2)
    await eventually(lambda: status(host).generation == 2)
    shutil.copytree(plugins.home / "plugins", plugins.home / "new")
    (plugins.home / "plugins").rename(plugins.home / "old")
    (plugins.home / "new").rename(plugins.home / "plugins")
    write(plugins, 3)
    await eventually(lambda: status(host).generation == 3)


async def test_a_repair_that_lands_while_the_config_is_being_read_is_not_missed(plugins, start, monkeypatch):
    write(plugins)
    plugins.put(ID, "config.toml", "[plugin]\ncolour = 'red'\n")
    host = await start()
    write(plugins, 2, extra="colour: int = 0")
    with pytest.raises(ReloadFailed):
        await host.reload(ID)
    read = Configuration.read

    async def read_after_the_repair(self):
        plugins.put(ID, "config.toml", "[plugin]\ncolour = 7\n")
        return await read(self)

    monkeypatch.setattr(Configuration, "read", read_after_the_repair)
    host.fleet[ID].config_changed()
    await host.fleet[ID].queue.idle()
    host.fleet[ID].config_changed()  # The watcher's notice of the repair.
    await eventually(lambda: status(host).error is None, timeout=5)
