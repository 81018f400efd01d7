import asyncio
import importlib.util
import os
import shutil
import signal
from importlib import metadata
from pathlib import Path

import psutil
import pytest
import typing_extensions

from kit import eventually, log_text
from plugbay_host import Host, ReloadFailed
from plugbay_host.check import check_plugin
from plugbay_host.home import Home
from plugbay_host.plugins.environments import Environments, InstallFailed, recipe
from plugbay_host.plugins.snapshot import take_snapshot
from plugbay_host.settings import load_settings
from wheels import write_wheel

EVALUATES = """
@Tool("eval")
async def evaluate(self, code, **_):
    return eval(code)
"""


def write(plugins, plugin_id, requirements="", top="import lib", **fields):
    return plugins.write(plugin_id, EVALUATES, top=top, files={"requirements.txt": requirements}, **fields)


async def ask(host, plugin_id, code="lib.VERSION"):
    return await host.call_tool(plugin_id, "eval", {"code": code})


def on_disk(plugins):
    return sorted((plugins.home / ".plugbay" / "environments").glob("*"))


async def provide(plugins, plugin_id):
    home = Home(plugins.home)
    return await Environments(home, load_settings(home)).provide(take_snapshot(plugins.folder(plugin_id)))


def is_forked(host, plugin_id):
    return "plugbay_runner.forkserver" in psutil.Process(host.status()[plugin_id].pid).cmdline()


@pytest.fixture(autouse=True)
def two_versions(index):
    for version in ("1", "2"):
        write_wheel(index.folder, "lib", version, requires=["pydantic>=2"])


async def test_conflicting_pins_both_load_and_equal_ones_share(plugins, start):
    for plugin_id, pin in {"a": "lib==1", "b": "lib==2", "c": "Lib == 2  # the same"}.items():
        write(plugins, plugin_id, pin)
    plugins.settings("packages.start_wait = 60")
    host = await start()
    assert [await ask(host, each) for each in "abc"] == ["1", "2", "2"]
    assert len(on_disk(plugins)) == 2
    assert all(is_forked(host, each) for each in "abc")
    assert importlib.util.find_spec("lib") is None


async def test_a_pin_of_the_runners_own_library_gets_a_fresh_interpreter(plugins, start, index):
    source = Path(typing_extensions.__file__).read_text(encoding="utf-8")
    write_wheel(index.folder, "typing_extensions", "4.999", f"{source}\nOWN = True\n")
    top = "import typing_extensions; from importlib.metadata import version"
    write(plugins, "pins", "typing-extensions==4.999", top)
    write(plugins, "agrees", "typing-extensions>=4", top)
    before = metadata.version("typing_extensions")
    host = await start()
    code = "version('typing_extensions'), hasattr(typing_extensions, 'OWN')"
    assert await ask(host, "pins", code) == ["4.999", True]
    assert await ask(host, "agrees", code) == [before, False]
    assert (is_forked(host, "pins"), is_forked(host, "agrees")) == (False, True)
    assert metadata.version("typing_extensions") == before


async def test_the_hosts_other_packages_are_out_of_sight(plugins, start):
    write(plugins, "a", top="import importlib.util, importlib.metadata as metadata")
    host = await start()
    assert await ask(host, "a", "importlib.util.find_spec('psutil') is None")
    assert await ask(host, "a", "[each.name for each in metadata.distributions(name='httpx')]") == []
    assert on_disk(plugins) == []


async def test_a_lost_environment_is_reused_or_rebuilt(plugins, index, monkeypatch):
    write(plugins, "a", "lib==1")
    first = await provide(plugins, "a")
    index.requests.clear()
    assert (await provide(plugins, "a"), index.requests) == (first, [])

    (first.path / "lib.py").unlink()
    assert (await provide(plugins, "a")).path.joinpath("lib.py").exists()

    monkeypatch.setattr(recipe, "_interpreter", lambda: ["another"])
    async with Host(plugins.home, watch=False) as host:
        assert await ask(host, "a") == "1"
        await eventually(lambda: not first.path.exists())


async def test_bundled_wheels_need_no_request_and_a_missing_one_is_named(plugins, start, index):
    plugins.settings("packages.offline = true\npackages.start_wait = 60")
    for plugin_id in ("whole", "short"):
        write_wheel(write(plugins, plugin_id, "lib") / "wheels", "lib", "3", requires=["helper"])
    write_wheel(plugins.folder("whole") / "wheels", "helper", "1")
    host = await start()
    assert await ask(host, "whole") == "3"
    assert host.status()["short"].state == "failed"
    assert "helper" in host.status()["short"].error
    assert index.requests == []


async def test_pips_find_links_may_be_a_file_url(plugins, index, tmp_path, monkeypatch):
    write_wheel(tmp_path / "我的 wheels", "lib", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", (tmp_path / "我的 wheels").as_uri())
    write(plugins, "a", "lib")
    assert (await provide(plugins, "a")).path.joinpath("lib-1.dist-info").exists()


async def test_a_folder_of_wheels_is_tried_before_the_index(plugins, index):
    write_wheel(plugins.home / "我的 wheels, all", "lib", "1")
    plugins.settings('packages.wheels = ["我的 wheels, all"]')
    write(plugins, "a", "lib")
    assert (await provide(plugins, "a")).path.joinpath("lib-1.dist-info").exists()
    assert index.requests == []


async def test_what_cannot_be_resolved_fails_once_and_leaves_nothing(plugins, start, index):
    write(plugins, "a", "lib==9")
    plugins.settings("packages.start_wait = 60")
    host = await start()
    status = host.status()["a"]
    assert (status.state, status.progress) == ("failed", None)
    assert "No solution found" in status.error and "lib==9" in status.error
    assert index.requests.count("/simple/lib/") == 1
    assert "Failed to load" in log_text(host, "a")
    await eventually(lambda: on_disk(plugins) == [])


async def test_each_version_keeps_its_environment_until_it_is_forgotten(plugins, start):
    write(plugins, "a", "lib==1")
    plugins.settings("runtime.probation = 0")
    host = await start(watch=True)
    first = Path(await ask(host, "a", "lib.__file__"))
    plugins.put("a", "requirements.txt", "lib==2")
    await eventually(lambda: host.status()["a"].generation == 2)

    plugins.put("a", "requirements.txt", "lib==9")
    with pytest.raises(ReloadFailed, match="last good version, is serving"):
        await host.reload("a")
    os.kill(host.status()["a"].pid, signal.SIGKILL)
    await eventually(lambda: host.status()["a"].restarts)
    assert await ask(host, "a") == "2"
    await host.rollback("a")
    assert await ask(host, "a", "lib.__file__") == str(first)

    shutil.rmtree(plugins.folder("a"))
    await eventually(lambda: on_disk(plugins) == [])


async def test_one_plugins_wheels_never_reach_another(plugins, start):
    for plugin_id in "ab":
        write_wheel(write(plugins, plugin_id, "lib==1") / "wheels", "lib", "1")
    write(plugins, "c", "lib==1")
    honest = take_snapshot(plugins.folder("a"))
    write_wheel(plugins.folder("a") / "wheels", "lib", "1", "VERSION = 'edited'")
    home = Home(plugins.home)
    with pytest.raises(InstallFailed, match="has changed"):
        await Environments(home, load_settings(home)).provide(honest)
    host = await start()
    assert [await ask(host, each) for each in "abc"] == ["edited", "1", "1"]


async def test_a_wheel_cannot_send_uv_to_a_url(plugins, index):
    elsewhere = f"helper @ {index.url}/{write_wheel(index.folder, 'helper', '1').name}"
    write_wheel(write(plugins, "a", "lib==3") / "wheels", "lib", "3", requires=[elsewhere])
    with pytest.raises(InstallFailed):
        await provide(plugins, "a")
    assert not any("helper" in path for path in index.requests)


async def test_a_slow_install_holds_up_only_its_plugin_and_dependants(plugins, start, index):
    index.open.clear()
    write(plugins, "slow", "lib==1")
    write(plugins, "unwanted", "lib==2")
    write(plugins, "behind", top="", needs=["slow"])
    write(plugins, "quick", top="")
    plugins.settings("packages.start_wait = 0")
    host = await start()
    assert await ask(host, "quick", "1") == 1
    assert (host.status()["slow"].state, host.status()["slow"].progress) == ("starting", "Installing lib==1")
    assert (await host.disable("unwanted")).state == "disabled"
    waiting = asyncio.create_task(ask(host, "slow"))
    index.open.set()
    assert (await waiting, await ask(host, "behind", "1")) == ("1", 1)
    assert host.status()["slow"].progress is None


async def test_a_crash_does_not_wait_for_the_next_versions_install(plugins, start, index):
    write(plugins, "a", top="")
    host = await start(watch=True)
    index.open.clear()
    write(plugins, "a", "lib==2")
    await eventually(lambda: index.requests)
    os.kill(host.status()["a"].pid, signal.SIGKILL)
    await eventually(lambda: host.status()["a"].restarts)
    assert await ask(host, "a", "'lib' in globals()") is False
    index.open.set()
    await eventually(lambda: host.fleet["a"].current and host.fleet["a"].current.environment)
    assert await ask(host, "a") == "2"


async def test_an_install_has_a_deadline(plugins, index):
    index.open.clear()
    write(plugins, "a", "lib")
    plugins.settings("packages.install_timeout = 0.2")
    with pytest.raises(InstallFailed, match=r"within 0\.2 s"):
        await provide(plugins, "a")
    assert on_disk(plugins) == []


async def test_pip_conf_sets_the_index_and_a_plugin_cannot(plugins, index, tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text(f"[install]\nindex_url = {index.url}\nextra-index-url =\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setattr("plugbay_host.plugins.environments.index_settings.SYSTEM_PIP_CONF", tmp_path / "none")
    monkeypatch.delenv("PIP_INDEX_URL")
    write(plugins, "a", f"--index-url {index.url}/other\nlib")
    assert await provide(plugins, "a")
    assert "/simple/lib/" in index.requests and not any("other" in path for path in index.requests)


async def test_check_installs_what_the_plugin_needs(plugins):
    assert (await check_plugin(write(plugins, "a", "lib"))).problems == []
