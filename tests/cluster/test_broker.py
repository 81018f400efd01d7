import asyncio
import json
import socket
import subprocess
import sys

import pytest

from command_line import plugbay
from kit import eventually
from machines import Machines, write_probe
from plugbay_host.cluster.broker import Broker
from plugbay_host.cluster.credentials import Credentials
from plugbay_host.errors import PlugbayError


def login(machines, name):
    return Credentials.read(machines.setup / f"{name}.json")


async def test_a_silent_broker_is_said_not_to_answer():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(PlugbayError, match="no answer"):
        await Broker(f"nats://127.0.0.1:{silent.getsockname()[1]}", None, True).connect()


async def test_each_machine_speaks_and_listens_only_as_itself(machines):
    machines.start_broker()
    clients, heard = {}, {name: [] for name in ("host", "a", "b")}
    for name, own in (("host", "plugbay.up.>"), ("a", "plugbay.down.a"), ("b", "plugbay.down.b")):
        clients[name] = client = await Broker(machines.url, login(machines, name), False).connect()
        for subject in (own, ">", "plugbay.down.*", "plugbay.up.a", "plugbay.down.a")[
            : 5 if name == "b" else 1
        ]:
            await client.listen(subject, lambda *message, name=name: heard[name].append(message))
        await client.client.flush()

    for subject in ("plugbay.up.a", "plugbay.up.a.gpu", "plugbay.up.b.gpu", "plugbay.down.a", "plugbay.up.b"):
        clients["b"].publish(subject, b"b")
    await eventually(lambda: heard["host"])
    clients["a"].publish("plugbay.up.a", b"a")
    for name in "ab":
        clients["host"].publish(f"plugbay.down.{name}", b"host")
    await eventually(lambda: heard["a"] and heard["b"] and len(heard["host"]) > 1)

    assert heard == {
        "host": [("plugbay.up.b", b"b"), ("plugbay.up.a", b"a")],
        "a": [("plugbay.down.a", b"host")],
        "b": [("plugbay.down.b", b"host")],
    }
    for client in clients.values():
        await client.close()


async def test_a_worker_cannot_take_a_label_that_it_was_not_given(machines, plugins, start):
    machines.start_broker()
    machines.start_worker("b", "--label", "gpu")
    machines.configure(plugins, {"secret": 'worker = "gpu"'}, lease=0.5)
    write_probe(plugins, "secret")
    host = await start()
    await eventually(lambda: "does not give it the label 'gpu'" in machines.log("b"))
    assert "no such worker is connected" in host.status()["secret"].error


async def test_a_wrong_password_or_certificate_is_named(machines, tmp_path):
    machines.start_broker()
    own, foreign = login(machines, "a"), login(Machines(tmp_path / "other"), "a")
    with pytest.raises(PlugbayError, match="refused this machine"):
        await Broker(machines.url, own.model_copy(update={"password": "x"}), False).connect()
    with pytest.raises(PlugbayError, match="is not the broker"):
        await Broker(machines.url, foreign, False).connect()


async def test_an_open_broker_is_refused_unless_the_operator_insists(machines, plugins, start):
    machines.start_broker("--addr", "127.0.0.1", "--port", str(machines.port))
    with pytest.raises(PlugbayError, match="is not the broker"):
        await Broker(machines.url, login(machines, "a"), False).connect()
    url = machines.url.replace("tls", "nats")
    plugins.settings(f'[cluster]\nnats = "{url}"')
    with pytest.raises(PlugbayError, match="lets anyone in"):
        await start()
    await (await Broker(url, None, True).connect()).close()


async def test_a_broker_that_is_down_keeps_only_its_plugins_from_starting(machines, plugins, start):
    machines.configure(plugins, {"far": 'worker = "a"'}, lease=0.5)
    for name in ("far", "near"):
        write_probe(plugins, name)
    host = await asyncio.wait_for(start(), 30)
    assert [status.state for status in host.status().values()] == ["failed", "serving"]


def test_init_keeps_passwords_when_a_worker_is_added(tmp_path):
    folder = tmp_path / "集群 setup"
    init = ("cluster", "init", folder, "--address", "localhost", "--worker", "big:gpu,fast")
    assert "tls://localhost:4222" in plugbay(tmp_path, *init).stdout
    before = (folder / "big.json").read_text()
    plugbay(tmp_path, *init, "--worker", "small")
    assert (folder / "big.json").read_text() == before and json.loads(before)["labels"] == ["gpu", "fast"]
    assert not any(path.stat().st_mode & 0o077 for path in folder.iterdir())
    assert "letters, digits" in plugbay(tmp_path, *init, "--worker", "a.>", status=1).stderr
    assert (
        "was made for another address" in plugbay(tmp_path, *init, "--address", "127.0.0.1", status=1).stderr
    )


def test_a_password_in_the_url_is_refused_and_not_repeated(tmp_path):
    said = plugbay(tmp_path, "worker", "--nats", "tls://a:hunter2@127.0.0.1:1", status=1).stderr
    assert "no password" in said and "hunter2" not in said


def test_one_machine_imports_none_of_it(plugins):
    write_probe(plugins, "near")
    script = """
import asyncio, sys, plugbay_host.cli
from plugbay_host import Host
async def main():
    async with Host(sys.argv[1]) as host:
        await host.call_tool("near", "where")
asyncio.run(main())
assert not [name for name in sys.modules if name.startswith(("nats", "plugbay_host.cluster"))]
"""
    subprocess.run([sys.executable, "-c", script, plugins.home], check=True)


async def test_a_fault_ends_the_connection_though_the_broker_has_stopped_reading():
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"nats://127.0.0.1:{server.getsockname()[1]}"
        connecting = asyncio.create_task(Broker(url, None, True).connect())
        stalled, _ = await loop.sock_accept(server)
    with stalled:
        await loop.sock_sendall(stalled, b'INFO {"max_payload": 1048576}\r\n')
        greeting = b""
        while b"PING" not in greeting:
            greeting += await loop.sock_recv(stalled, 4096)
        await loop.sock_sendall(stalled, b"PONG\r\n")
        connection = await connecting
        for _ in range(128):
            connection.publish("plugbay.up.a", bytes(256 << 10))
        await loop.sock_sendall(stalled, b"-ERR 'Stale Connection'\r\n")
        await asyncio.wait_for(connection.closed.wait(), 5)
        await connection.close()
        # What was still unsent is stale, and must not arrive once the broker reads again.
        arrived = 0
        while data := await loop.sock_recv(stalled, 1 << 20):
            arrived += len(data)
        assert arrived < 32 << 20
