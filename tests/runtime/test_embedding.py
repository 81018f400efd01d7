"""What a program that embeds the host can count on."""

import gc
import weakref

import pytest

from plugbay_host import CallFailed, ErrorCode, Host, PlugbayError


async def test_a_call_after_the_host_has_stopped_fails_as_a_call(plugins, fork_server):
    plugins.write("acme.echo", '@Tool("echo")\nasync def echo(self): pass')
    async with Host(plugins.home, watch=False, launcher=fork_server.lend(plugins.home)) as host:
        pass
    with pytest.raises(CallFailed, match="is stopped") as failed:
        await host.call_tool("acme.echo", "echo")
    assert failed.value.code is ErrorCode.E_UNAVAILABLE


async def test_bad_settings_are_refused_on_entering_and_the_home_is_freed(tmp_path):
    (settings := tmp_path / "plugbay.toml").write_text("runtime.launcher = 'knife'")
    with pytest.raises(PlugbayError, match=r"runtime\.launcher"):
        await Host(tmp_path).__aenter__()
    assert gc.isenabled()
    settings.unlink()
    async with Host(tmp_path, watch=False) as host:
        assert host.status() == {}


def test_the_names_of_built_in_hooks_are_taken_before_entering(tmp_path):
    with pytest.raises(PlugbayError, match="already defined"):
        Host(tmp_path).define_hook("chat.receive.before_process")


async def test_a_second_host_leaves_the_programs_young_garbage_young(tmp_path, fork_server):
    class Cycle:
        def __init__(self):
            self.itself = self

    async with Host(tmp_path, watch=False, launcher=fork_server.lend(tmp_path)):
        pass
    gc.collect()
    garbage = weakref.ref(Cycle())
    async with Host(tmp_path, watch=False, launcher=fork_server.lend(tmp_path)):
        gc.collect(1)
    assert garbage() is None
