"""What the host keeps a plugin from doing, and how the operator grants more."""

import json
import shutil

import pytest

from chat.mock_gateway import Gateway
from command_line import plugbay, running
from kit import eventually, log_text, manifest
from model_server import ModelServer
from plugbay_host import CallFailed, Host, ReloadFailed
from plugbay_host.errors import PlugbayError
from plugbay_host.routing.hook_points import built_in_points
from plugbay_host.runtime.permits import Change
from plugbay_sdk.capabilities.render import RenderHtml2png

GATEWAY = """
@MessageGateway("duplex", name="wire", platform="qq")
async def wire(self, message, route, metadata): pass
"""
CLAIM = 'return await ctx.gateway.update_state("wire", ready=True, account_id="10001")'


def rewriting(**fields):
    text = json.dumps(manifest(fields.pop("id", "test.probe"), **fields))
    return f"(Path(__file__).parent / '_manifest.json').write_text({text!r})"


async def test_it_calls_only_what_it_declares_and_only_as_itself(plugins, probe):
    probe.write(capabilities=["config.get_all"])
    plugins.put(probe.id, "config.toml", 'key = "mine"')
    plugins.write("test.other", files={"config.toml": 'key = "dummy-secret"'})
    await probe.start()

    with pytest.raises(CallFailed, match="does not request"):
        await probe.run("await ctx.send.text('hello', 'chat')")
    forged = await probe.run("""
        import gc
        from plugbay_runner.wire import Peer
        wire = next(each for each in gc.get_objects() if isinstance(each, Peer))
        forged = ({"plugin_id": "test.other"}, {"plugin_name": "test.other"})
        return [await wire.request("call", ["config.get_all", each, None], 30) for each in forged]
    """)
    assert "mine" in str(forged)
    assert "dummy-secret" not in str(forged)


@pytest.mark.parametrize(
    ("edit", "asked"),
    [
        (rewriting(capabilities=["send.text"]), "send.text"),
        (rewriting(capabilities=[], plugin_type="adapter"), "to be an adapter"),
        ("(Path(__file__).parent / '_manifest.json').unlink()", "api.call"),
    ],
    ids=["capability", "adapter", "no manifest"],
)
async def test_an_edited_manifest_waits_for_approval_even_across_a_restart(plugins, probe, edit, asked):
    probe.write(capabilities=[])
    async with Host(plugins.home, watch=False) as probe.host:
        pid = await probe.run(f"{edit}\nreturn os.getpid()")
        with pytest.raises(ReloadFailed, match=rf"{asked}.*plugbay approve test\.probe"):
            await probe.host.reload(probe.id)
        assert await probe.run("return os.getpid()") == pid

    host = await probe.start()
    assert host.fleet[probe.id].current.manifest.capabilities == set()
    assert not (plugins.home / "plugins" / "data").exists()
    assert asked in (await host.fleet.permits.approve(probe.id)).approved
    assert host.status()[probe.id].error is None


async def test_approval_covers_only_what_was_shown(probe):
    probe.write(capabilities=[])
    host = await probe.start()
    await probe.run(rewriting(capabilities=["send.text"]))
    with pytest.raises(ReloadFailed):
        await host.reload(probe.id)
    await probe.run(rewriting(capabilities=["send.text", "llm.generate"]))

    with pytest.raises(ReloadFailed, match=r"granted: llm\.generate\."):
        await host.fleet.permits.approve(probe.id)


async def test_a_folder_keeps_its_id_until_the_operator_agrees(plugins, probe):
    async with Host(plugins.home, watch=False) as probe.host:
        await probe.run("os.rename(__file__, 'kept'); (Path(__file__).parent / '_manifest.json').unlink()")
        await probe.host.fleet.scan()
        assert probe.host.status() == {}
    # As its `on_unload` could, once the host has let go of it.
    shutil.move(probe.data / "kept", probe.folder / "plugin.py")
    plugins.put(probe.id, "_manifest.json", json.dumps(manifest("test.departed")))

    host = await probe.start()
    assert list(host.status()) == [probe.id]
    assert "plugbay approve test.probe" in host.status()[probe.id].error
    await host.fleet.permits.approve(probe.id)
    assert {name: status.state for name, status in host.status().items()} == {"test.departed": "serving"}


async def test_a_plugin_that_never_loads_cannot_grant_itself_more(plugins, start):
    plugins.write("test.probe", top=f"{rewriting()}\nraise RuntimeError", capabilities=[])
    host = await start()

    with pytest.raises(ReloadFailed, match="plugbay approve"):
        await host.reload("test.probe")


async def test_the_host_follows_no_planted_link(plugins, probe, outside):
    (outside / "secret").write_text('key = "dummy-secret"')
    (shared := outside / "shared" / "inner").mkdir(parents=True)
    host = await probe.start()
    await host.fleet.permits.allow(probe.id, Change(write=[str(shared.parent)], read=[str(shared)]))
    await probe.run(f"""
        for name in ("config.toml", "leak.py"):
            (Path(__file__).parent / name).symlink_to({str(outside / "secret")!r})
        os.symlink({str(outside)!r}, "link")
        os.rmdir({str(shared)!r}), os.symlink({str(outside)!r}, {str(shared)!r})
    """)

    assert "dummy-secret" not in str(await probe.run("return await ctx.config.get_all()"))
    with pytest.raises(ReloadFailed, match="is a link"):
        await host.reload(probe.id)
    with pytest.raises(PlugbayError, match="a plugin may have made"):
        await host.fleet.permits.allow(probe.id, Change(read=[str(probe.data / "link")]))
    (probe.folder / "config.toml").unlink()
    await host.reload(probe.id)
    assert list(host.fleet[probe.id].current.snapshot.sources) == ["plugin.py"]
    await probe.is_denied(f"open({str(shared / 'secret')!r})")
    await host.installer.uninstall(probe.id, purge=True)
    assert (outside / "secret").read_text() == 'key = "dummy-secret"'


@pytest.mark.parametrize("place", ["data/plugins/test.probe", "temp/plugins/test.probe", "plugins/data"])
async def test_a_link_in_place_of_its_folder_needs_a_grant(plugins, probe, outside, place):
    probe.write(plugin_type="adapter")
    (plugins.home / place).parent.mkdir(parents=True, exist_ok=True)
    (plugins.home / place).symlink_to(outside)
    host = await probe.start()

    assert f"plugbay allow test.probe --write {outside}" in host.status()[probe.id].error
    await host.fleet.permits.allow(probe.id, Change(write=[str(outside)]))
    assert host.status()[probe.id].state == "serving"


async def test_it_cannot_manage_a_neighbour_or_take_its_account(plugins, probe):
    probe.write(GATEWAY)
    other = type(probe)(plugins, None, "test.other")
    other.write(GATEWAY)
    host = other.host = await probe.start()
    pid = await other.run(f"{CLAIM} and os.getpid()")

    for call in ("reload_plugin('test.other')", "unload_plugin('test.other')", "load_plugin('test.other')"):
        assert (await probe.run(f"return await ctx.component.{call}"))["success"] is False
    await probe.run("await ctx.component.disable_component('test.other.run', 'tool')")
    assert await other.run("return os.getpid()") == pid
    with pytest.raises(CallFailed, match=r"belongs to the gateway of test\.other"):
        await probe.run(CLAIM)
    await host.fleet[other.id].suspend(host.status()[other.id].state.FAILED, "It crashed too often.")
    with pytest.raises(CallFailed, match=r"belongs to the gateway of test\.other"):
        await probe.run(CLAIM)
    await host.disable(other.id)
    assert await probe.run(CLAIM)


async def test_no_secret_comes_through_config_a_hook_or_a_subscription(plugins, probe):
    hook = "@HookHandler({1!r}, name='h{0}')\nasync def h{0}(self, **kwargs): self.seen.append(kwargs)"
    hooks = "\n".join(hook.format(n, point.name) for n, point in enumerate(built_in_points(5)))
    probe.write(f"""
seen = []
config_reload_subscriptions = ("bot", "model")
async def on_config_update(self, *arguments): self.seen.append(arguments)
{hooks}
""")
    plugins.write("test.other", files={"config.toml": 'key = "old"'})
    gateway = Gateway(plugins)
    async with ModelServer(default="Hello.") as model:
        plugins.settings(model.settings("[chat]\ntyping_speed = 0", api_key="dummy-secret"))
        host = gateway.host = await probe.start()
        plugins.put("test.other", "config.toml", 'key = "dummy-secret"')
        host.fleet["test.other"].config_changed()
        await host.fleet["test.other"].queue.idle()
        await gateway.say("hello", group=None)
        await eventually(lambda: model.requests)

        found = await probe.run("""
            keys = ("llm", "llm.api_key", "llm.providers", "model", "api_providers", "bot", "plugins")
            asked = [await ctx.config.get(key) for key in keys]
            asked += [await ctx.config.get_plugin("test.other"), await ctx.config.get_all()]
            asked += [await ctx.component.get_plugin_info("test.other"), await ctx.llm.get_available_models()]
            return repr(asked), repr(self.seen)
        """)
    assert "dummy-secret" in str(model.requests[0]["headers"])
    assert "hello" in found[1]
    assert "dummy-secret" not in str(found)


async def test_a_denial_names_the_command_and_a_revocation_holds_over_broken_source(probe, outside):
    host = await probe.start()
    secret = outside / "secret"
    reading, writing = f"open({str(secret)!r})", f"open({str(outside / 'new')!r}, 'w')"

    with pytest.raises(CallFailed, match=rf"plugbay allow test\.probe --read {secret}"):
        await probe.run(reading)
    await probe.is_denied(writing)
    await host.fleet.permits.allow(probe.id, Change(read=[str(outside)]))
    assert f"plugbay allow test.probe --write {outside}" in log_text(host, probe.id)
    assert (await probe.error_of(reading), await probe.error_of(writing)) == (None, "EACCES")

    (probe.folder / "plugin.py").write_text("def broken(:")
    await host.fleet.permits.allow(probe.id, Change(read=[str(outside)], revoke=True))
    await probe.is_denied(reading)
    with pytest.raises(PlugbayError, match="host's own secrets"):
        await host.fleet.permits.allow(probe.id, Change(read=[str(host.home.database)]))


async def test_a_grant_of_every_plugins_folder_works_or_is_refused(plugins, probe):
    other = plugins.write("test.other") / "plugin.py"
    allow = (await probe.start()).fleet.permits.allow
    for right, name in (("write", "plugins"), ("write", "data"), ("read", "data"), ("read", "temp")):
        with pytest.raises(PlugbayError, match="Name a folder inside it"):
            await allow(probe.id, Change(**{right: [str(plugins.home / name)]}))

    await allow(probe.id, Change(read=[str(plugins.home / "plugins")]))
    assert await probe.error_of(f"open({str(other)!r})") is None
    await probe.is_denied(f"open({str(other)!r}, 'a')")
    await allow(probe.id, Change(write=[str(other.parent)]))
    assert await probe.error_of(f"open({str(other)!r}, 'a')") is None


async def test_network_off_also_binds_render(probe, monkeypatch):
    asked = []

    async def render(call: RenderHtml2png, *_):
        asked.append(call.allow_network)
        raise PlugbayError("There is no browser.")

    host = await probe.start()
    monkeypatch.setattr(host.back_ends.renderer, "render", render)
    for network in (True, False):
        await host.fleet.permits.allow(probe.id, Change(network=network))
        await probe.run("await ctx.render.html2png('<p>', allow_network=True)")
    assert asked == [True, False]


def test_the_commands_and_the_http_api(plugins, probe, outside):
    def run(code):
        return daemon.json("call", probe.id, "run", json.dumps({"code": f" {code}"}))

    probe.write(capabilities=[])
    assert str(outside) in plugbay(plugins.home, "allow", probe.id, "--write", str(outside)).stdout
    with running(plugins.home, env={"DUMMY_KEY": "dummy"}) as daemon:
        assert run(f"return open({str(outside / 'secret')!r}).read(), os.getenv('DUMMY_KEY')") == [
            "dummy-secret",
            None,
        ]
        daemon("allow", probe.id, "--env", "DUMMY_KEY")
        assert run("return os.getenv('DUMMY_KEY')") == "dummy"
        assert "only a variable's name" in daemon("allow", probe.id, "--env", "A=b", status=1).stderr

        address = daemon.address["url"].removeprefix("http://").rstrip("/")
        request = f"import http.client as h; c = h.HTTPConnection({address!r}); c.request"
        for method, path in (("GET", ""), ("POST", "/test.probe/allow"), ("POST", "/test.probe/approve")):
            assert (
                run(f"{request}({method!r}, '/api/v1/plugins{path}'); return c.getresponse().status") == 401
            )

        assert "not waiting" in daemon("approve", probe.id, status=1).stderr
        probe.write(capabilities=["send.text"])
        assert "waits for approval: send.text" in daemon("allow", probe.id).stdout
        assert daemon("approve", probe.id).stdout == "test.probe: approved send.text\n"
