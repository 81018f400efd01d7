import pytest

from command_line import plugbay
from kit import Plugins, eventually
from machines import run, write_probe
from plugbay_sdk.errors import CallFailed

GATEWAY = '@MessageGateway("duplex", name="wire", platform="qq")\nasync def wire(self, **_): pass'


@pytest.mark.parametrize(
    ("locality", "wrong", "right"), [("local-only", 'worker = "a"', ""), ("remote-only", "", 'worker = "a"')]
)
def test_install_holds_a_plugin_to_its_locality(plugins, tmp_path, locality, wrong, right):
    source = Plugins(tmp_path / "source").write("scan", locality=locality)
    plugins.settings(f"[plugins.scan]\n{wrong}")
    assert f"scan is {locality}" in plugbay(plugins.home, "install", source, "--yes", status=1).stderr
    assert not plugins.folder("scan").exists()
    plugins.settings(f"[plugins.scan]\n{right}")
    plugbay(plugins.home, "install", source, "--yes")
    assert plugins.folder("scan").exists()


def test_moved_refuses_a_stateless_plugin(plugins):
    write_probe(plugins, "light", stateless=True)
    assert "is stateless" in plugbay(plugins.home, "cluster", "moved", "light", "a", status=1).stderr


async def test_replicas_are_only_for_stateless_plugins_without_a_gateway(plugins, start):
    plugins.settings("[plugins.keeps]\nreplicas = 2\n[plugins.gate]\nreplicas = 2\nstateless = true")
    write_probe(plugins, "keeps")
    write_probe(plugins, "gate", body=GATEWAY)
    host = await start()
    assert "not marked `stateless`" in host.status()["keeps"].warnings[0]
    assert "must not be live twice" in host.status()["gate"].warnings[0]


async def test_a_replica_on_the_host_is_replaced_after_a_crash_and_follows_the_config(plugins, start):
    plugins.settings("[plugins.many]\nreplicas = 2")
    write_probe(plugins, "many", stateless=True, files={"config.toml": "n = 1"})
    host = await start()
    leader = host.fleet["many"].current
    (first,) = await eventually(lambda: list(leader.replicas))
    crash = "if os.getpid() == value: os._exit(3)"
    with pytest.raises(CallFailed, match="exited with code 3"):
        for _ in range(2):
            await run(host, "many", crash, first.pid)
    await eventually(lambda: leader.replicas and leader.replicas != [first])

    plugins.put("many", "config.toml", "n = 2")
    host.fleet["many"].config_changed()
    await eventually(lambda: leader.config == {"n": 2} and leader.replicas)
    answers = [await run(host, "many", "return os.getpid(), self.get_plugin_config_data()") for _ in range(2)]
    assert len({pid for pid, _ in answers}) == 2
    assert [config for _, config in answers] == [{"n": 2}] * 2


async def test_replicas_serve_on_while_the_first_runner_restarts(plugins, start, turnstile):
    plugins.settings("[plugins.many]\nreplicas = 2")
    slow = "async def on_load(self):\n    if Path('slow').exists(): await self.ctx.knowledge.search('load')"
    write_probe(plugins, "many", body=slow, stateless=True)
    host = await start()
    leader = host.fleet["many"].current
    (replica,) = await eventually(lambda: list(leader.replicas))
    (plugins.data("many") / "slow").touch()
    leader.kill("was stopped by the test")
    await turnstile.reached("load")
    assert (await host.call_tool("many", "where"))[2] == replica.pid
    turnstile.open("load")
    await eventually(lambda: host.fleet["many"].current is not leader)
