import asyncio
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from command_line import plugbay, running
from kit import eventually, is_alive, lacking, log_text, need
from machines import Machines, run, write_probe
from plugbay_host.home import Home
from plugbay_host.plugins.whereabouts import Register
from plugbay_sdk.errors import CallFailed

LEASE = 2
POOL = 'worker = "pool"'
# Its `on_load` waits at the turnstile that is named after its machine.
GATEWAY = """
@MessageGateway("duplex", name="wire", platform="qq")
async def wire(self, **_): pass

async def on_load(self):
    await self.ctx.knowledge.search(Path.cwd().parents[2].name)
"""
# It saves whether or not the host can be reached.
SAVER = """
async def on_unload(self):
    try:
        await self.ctx.store.get("key")
    finally:
        with Path("saved").open("a") as file:
            file.write("+")
"""
STUBBORN = "async def on_unload(self): await asyncio.Event().wait()"


async def ready(machines, *names):
    await eventually(lambda: all("Ready" in machines.log(name) for name in names))


async def joined(machines, *names, times=1):
    await eventually(lambda: all(machines.log(name).count("Joined") >= times for name in names))


async def lost_call(host, turnstile, plugin_id):
    """A call that has begun on the worker, and will not finish."""
    code = "print('began')\nawait self.ctx.knowledge.search(value)"
    call = asyncio.ensure_future(run(host, plugin_id, code, f"in {plugin_id}"))
    await turnstile.reached(f"in {plugin_id}")
    await eventually(lambda: "began" in log_text(host, plugin_id))
    return call


async def test_a_killed_worker(machines, plugins, start, turnstile):
    machines.start_broker()
    machines.start_worker("a")
    await ready(machines, "a")
    machines.configure(plugins, {"light": POOL, "heavy": POOL}, LEASE)
    write_probe(plugins, "light", 1, stateless=True)
    write_probe(plugins, "heavy")
    host = await start()
    write_probe(plugins, "light", 2, stateless=True)
    await host.reload("light")
    await run(host, "heavy", "Path('kept').write_text('yes')")
    machines.start_worker("b")
    await joined(machines, "b")
    call = await lost_call(host, turnstile, "light")

    machines.kill("a")
    (machines.root / "a/data").rename(machines.root / "aside")
    machines.start_worker("a", "--label", "gpu")
    with pytest.raises(CallFailed, match="Outcome unknown") as failure:
        await call
    assert failure.value.details == {"outcome": "unknown"}
    # The new version is on probation, but the loss was not its fault.
    assert (await host.call_tool("light", "where"))[:2] == [2, "b"]
    assert log_text(host, "light").count("began") == 1

    await eventually(lambda: "come back without them" in (host.status()["heavy"].error or ""))
    with pytest.raises(CallFailed, match="Its files are on the worker 'a'"):
        await host.call_tool("heavy", "where")
    assert not list(machines.root.glob("[ab]/data/plugins/heavy"))

    machines.processes["a"].terminate()
    await asyncio.to_thread(machines.processes["a"].wait)
    shutil.rmtree(machines.root / "a/data")
    (machines.root / "aside").rename(machines.root / "a/data")
    machines.start_worker("a")
    await eventually(lambda: host.status()["heavy"].workers == ["a"])
    assert await run(host, "heavy", "return Path('kept').read_text()") == "yes"


async def test_a_broker_restart_heals_and_a_stopped_worker_unloads(machines, plugins, start, turnstile):
    machines.start_all()
    await ready(machines, "a", "b")
    machines.configure(plugins, {"heavy": 'worker = "a"', "light": POOL})
    write_probe(plugins, "heavy", body=SAVER)
    write_probe(plugins, "light", stateless=True)
    host = await start()
    await joined(machines, "a", "b")
    call = await lost_call(host, turnstile, "heavy")

    machines.kill("broker")
    with pytest.raises(CallFailed, match="Outcome unknown"):
        await call
    machines.start_broker()
    assert (await host.call_tool("heavy", "where"))[1] == "a"
    saved = machines.root / "a/data/plugins/heavy/saved"
    assert saved.read_text() == "+"
    await joined(machines, "a", "b", times=2)

    _, first, _ = await host.call_tool("light", "where")
    machines.processes[first].terminate()
    while (await host.call_tool("light", "where"))[1] == first:  # None of these may fail.
        pass
    machines.processes["a" if first == "b" else "b"].terminate()
    for name in "ab":
        assert await asyncio.to_thread(machines.processes[name].wait) == 0
    assert saved.read_text() == "++"


async def gateway_moves_only_once_dead(machines, plugins, start, turnstile, cut):
    """`a` has been started. Returns the host."""
    await ready(machines, "a")
    machines.configure(plugins, {"gate": POOL, "heavy": 'worker = "a"'}, LEASE)
    write_probe(plugins, "gate", body=GATEWAY + STUBBORN, stateless=True)
    write_probe(plugins, "heavy", body=SAVER)
    turnstile.open("a")
    host = await start()
    machines.start_worker("b")
    await joined(machines, "b")
    _, _, old = await host.call_tool("gate", "where")
    call = await lost_call(host, turnstile, "gate")

    cut()
    with pytest.raises(CallFailed, match="Outcome unknown"):
        await call
    await turnstile.reached("b")
    assert not is_alive(old)
    turnstile.open("b")
    assert (await host.call_tool("gate", "where"))[1] == "b"
    await run(host, "gate", "type(self).on_unload = lambda self: asyncio.sleep(0)")
    return host


async def test_a_frozen_worker_s_runners_end_with_its_lease(machines, plugins, start, turnstile):
    machines.start_broker()
    worker = machines.start_worker("a")
    await gateway_moves_only_once_dead(
        machines, plugins, start, turnstile, lambda: worker.send_signal(signal.SIGSTOP)
    )


async def test_the_next_host_outwaits_the_longer_lease_of_the_last(machines, plugins, start, turnstile):
    machines.start_all()
    await ready(machines, "a", "b")
    write_probe(plugins, "gate", body=GATEWAY, stateless=True)
    write_probe(plugins, "moved", body=GATEWAY)
    machines.configure(plugins, dict.fromkeys(("gate", "moved"), 'worker = "a"'), 2 * LEASE)
    with running(plugins.home) as daemon:
        old = {name: daemon.json("call", name, "where")[2] for name in ("gate", "moved")}
        machines.processes["a"].send_signal(signal.SIGSTOP)
        daemon.process.kill()

    machines.start_worker("namesake", login="a")
    plugbay(plugins.home, "cluster", "moved", "moved", "b")
    machines.configure(plugins, dict.fromkeys(old, 'worker = "b"'), LEASE)
    starting = asyncio.ensure_future(start())
    await turnstile.reached("b")
    assert not any(map(is_alive, old.values()))
    turnstile.open("b")
    assert [(await starting).status()[name].workers for name in old] == [["b"], ["b"]]
    await joined(machines, "namesake")


async def test_a_plugin_comes_home_only_once_its_worker_is_rid_of_it(machines, plugins, start):
    machines.start_broker()
    worker = machines.start_worker("a")
    await ready(machines, "a")
    machines.configure(plugins, {"gate": 'worker = "a"'})
    write_probe(plugins, "gate", stateless=True)
    with running(plugins.home) as daemon:
        _, _, old = daemon.json("call", "gate", "where")
        worker.send_signal(signal.SIGSTOP)
        daemon.process.kill()

    machines.configure(plugins, {})
    tries = machines.log("broker").count("authentication error")
    starting = asyncio.ensure_future(start())
    await eventually(lambda: machines.log("broker").count("authentication error") > tries)
    worker.send_signal(signal.SIGCONT)
    assert (await (await starting).call_tool("gate", "where"))[1] == "home"
    assert not is_alive(old)
    assert not Register(Home(plugins.home)).has("gate")


def ip(words):
    subprocess.run([need("ip"), *words.split()], check=True)


async def test_a_partition(tmp_path, plugins, start, turnstile, request):
    """It runs again in a network namespace of its own, and gives the worker `a` a second one."""
    unshare = [need("unshare"), "--net"]
    if "PARTITIONED" not in os.environ:
        need("nats-server")
        need("openssl")
        unshare += [] if os.geteuid() == 0 else ["--map-root-user"]
        cable = [need("ip"), "link", "add", "near", "type", "veth", "peer", "name", "far"]
        if why := subprocess.run([*unshare, *cable], capture_output=True, text=True).stderr:
            lacking(f"no network namespaces: {why}")
        again = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", f"--basetemp={tmp_path}/in"]
        inner = subprocess.run(
            [*unshare, *again, f"{__file__}::{request.node.name}"],
            env=os.environ | {"PARTITIONED": "1"},
            capture_output=True,
            text=True,
        )
        assert "1 passed" in inner.stdout, inner.stdout + inner.stderr
        return

    ip("link set lo up")
    ip("address add 10.77.0.1/32 dev lo")
    with Machines(tmp_path, "10.77.0.1") as machines:
        machines.start_broker()
        plug_in = (
            "until $0 link set far up 2>/dev/null; do sleep 0.01; done; $0 address add 10.77.1.2/30 dev far; "
            '$0 route add default via 10.77.1.1; exec "$@"'
        )
        worker = machines.start_worker("a", prefix=[*unshare, "sh", "-c", plug_in, need("ip")])
        ours = Path("/proc/self/ns/net").readlink()
        await eventually(lambda: Path(f"/proc/{worker.pid}/ns/net").readlink() != ours)
        ip(f"link add near type veth peer name far netns {worker.pid}")
        ip("address add 10.77.1.1/30 dev near")
        ip("link set near up")

        host = await gateway_moves_only_once_dead(
            machines, plugins, start, turnstile, lambda: ip("link set near down")
        )
        assert worker.poll() is None and "the host stopped answering" in machines.log("a")
        assert (tmp_path / "a/data/plugins/heavy/saved").read_text() == "+"
        ip("link set near up")
        await joined(machines, "a", times=2)
        assert host.status()["gate"].workers == ["b"]
        await host.disable("gate")
