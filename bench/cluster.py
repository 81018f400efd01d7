"""What a worker costs and gains: `python bench/cluster.py [--seconds N]`. It needs nats-server.

Everything is on loopback, with the set-up of `plugbay cluster init`, so both round trips use TLS.
"""

import argparse
import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bare
import nats
import uvloop

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from kit import Plugins, eventually
from machines import Machines
from plugbay_host import Host
from plugbay_host.cluster.credentials import Credentials

TOOLS = """
@Tool("echo")
async def echo(self, text, **_):
    return text

@Tool("crunch")
async def crunch(self, **_):
    return sum(n * n for n in range(200_000))
"""
COMMAND = """
@Command("ping", pattern="^/ping")
async def ping(self, stream_id, **_):
    await self.ctx.send.text("pong", stream_id)
    return True, "", True
"""
TEXT = "x" * 64
ROUNDS = 10


async def connect(url, login):
    """nats-py's own client, as it comes."""
    own = Credentials.read(Path(login))
    return await nats.connect(url, user=own.user, password=own.password, tls=own.trust())


async def respond(url, login, child):
    """The other side of the bare request: the least that nats-py can do, and that with a runner's hop."""
    client = await connect(url, login)
    caller = await bare.connect(child)

    async def echo(message):
        await client.publish(message.reply, message.data)

    async def relay(message):
        await client.publish(message.reply, await caller.call(message.data))

    await client.subscribe("bare", cb=echo)
    await client.subscribe("relayed", cb=relay)
    await client.flush()
    print("ready", flush=True)
    await asyncio.Event().wait()


async def timings(call, seconds):
    taken, end = [], time.perf_counter() + seconds
    while (began := time.perf_counter()) < end:
        await call()
        taken.append(time.perf_counter() - began)
    return taken


async def throughput(call, callers, seconds):
    began = time.perf_counter()
    runs = await asyncio.gather(*(timings(call, seconds) for _ in range(callers)))
    return sum(map(len, runs)) / (time.perf_counter() - began)


async def round_trips(machines, host, seconds):
    client = await connect(machines.url, machines.setup / "asker.json")

    def request(subject):
        async def call():
            assert (await client.request(subject, TEXT.encode())).data == TEXT.encode()

        return call

    def tool(plugin):
        async def call():
            assert await host.call_tool(plugin, "echo", {"text": TEXT}) == TEXT

        return call

    calls = {
        "Bare NATS request": request("bare"),
        "The same, through a child": request("relayed"),
        "Tool on a worker": tool("one"),
        "Tool on the host": tool("near"),
    }
    taken = {name: [] for name in calls}
    for _ in range(ROUNDS):  # In turns, so that a busy moment costs each the same.
        for name, call in calls.items():
            taken[name] += await timings(call, seconds / ROUNDS)
    await client.close()
    base = statistics.median(taken["Bare NATS request"])
    for name, times in taken.items():
        median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[-1]
        print(f"{name:28} median {median * 1e6:5.0f} µs   p99 {p99 * 1e6:5.0f} µs   {median / base:.2f}x")
    for name in ("Tool on a worker", "Tool on the host"):
        print(f"{name + ', 64 callers':28} {await throughput(calls[name], 64, seconds):8,.0f} calls/s")


def add_bare_user(machines):
    """The generated users may not use inboxes, so the bare request has a user of its own."""
    conf, own = machines.setup / "nats.conf", Credentials.read(machines.setup / "host.json")
    (machines.setup / "asker.json").write_text(own.model_copy(update={"user": "asker"}).model_dump_json())
    user = f'users: [\n{{ user: "asker", password: "{own.password}" }}'
    conf.write_text(conf.read_text().replace("users: [", user))


async def ceiling(host, seconds):
    """Workers take none of this work from the host, so its processor time per message is the limit."""
    count = 0

    async def message():
        nonlocal count
        count += 1
        assert len((await host.chat.say("/ping")).replies) == 1

    before = time.process_time()
    rate = await throughput(message, 64, seconds)
    cost = (time.process_time() - before) / count
    print(f"{'Command with a reply':28} {rate:8,.0f} messages/s, {cost * 1e6:.0f} µs of the host's CPU each")


async def measure(machines, plugins, seconds):
    async with Host(plugins.home, watch=False) as host:
        await eventually(lambda: sorted(host.status()["two"].workers) == ["a", "b"])
        await round_trips(machines, host, seconds)
        rates = [
            await throughput(lambda plugin=plugin: host.call_tool(plugin, "crunch"), 8, seconds)
            for plugin in ("one", "two")
        ]
        for name, rate in zip(("1 replica", "2 replicas"), rates, strict=True):
            print(f"{'CPU-bound tool, ' + name:28} {rate:8,.0f} calls/s   {rate / rates[0]:.2f}x")
        await ceiling(host, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement")
    parser.add_argument("--respond", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.respond:
        uvloop.run(respond(*options.respond, bare.start(bare.echo)))
    with tempfile.TemporaryDirectory() as root, Machines(Path(root)) as machines:
        plugins = Plugins(Path(root, "home"))
        for name in ("near", "one", "two"):
            plugins.write(name, TOOLS + COMMAND * (name == "one"), stateless=True)
        machines.configure(plugins, {"one": 'worker = "a"', "two": 'worker = "pool"\nreplicas = 2'})
        add_bare_user(machines)
        machines.start_all()
        command = [sys.executable, __file__, "--respond", machines.url, machines.setup / "asker.json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as responder:
            try:
                responder.stdout.readline()
                uvloop.run(measure(machines, plugins, options.seconds))
            finally:
                responder.kill()


if __name__ == "__main__":
    main()
