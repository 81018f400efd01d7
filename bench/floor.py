"""The least that a scenario's work costs here, with no host at all: `floor.py PEERS SCENARIO`.

A call is MessagePack on socket pairs between uvloop processes, with no routing, check, deadline or sandbox.
A chat message is such a call through a third process, after a pause.
An echo of a large value is only its encoding and decoding, in one process, with the collector off.
"""

import asyncio
import gc
import json
import os
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import msgpack
import uvloop
import values
from bare import End, connect, echo, start
from ormsgpack import packb

from plugbay_runner.wire import heap

peers, scenario = sys.argv[1:]
sys.path.insert(0, peers)
baseline = import_module("maibot_baseline")
REQUEST = [0, 1, "call", ["echo", {"data": baseline.TEXT}, None]]


class Observer(End):
    def send(self, event):
        super().send(time.monotonic_ns() - event[0])


async def relay(target, sock):
    far = await connect(target)
    far.take = (await connect(sock, far.send)).send
    await asyncio.Event().wait()


async def time_calls(sock):
    call = partial((await connect(sock)).call, REQUEST)
    # Until it has been busy for a while, the kernel may keep both ends on one core.
    await baseline.timed(baseline.ROUNDS, call)
    return await baseline.timed(baseline.ROUNDS, call)


async def calls(direct, relayed):
    there_and_back = await time_calls(direct)
    return {
        "tool_echo": there_and_back,
        "capability": there_and_back,
        "plugin_api": await time_calls(relayed),
    }


async def chat(sock):
    gateway, samples = await connect(sock), []
    for _ in range(220):
        began = time.perf_counter_ns()
        await gateway.call(REQUEST)
        samples.append(time.perf_counter_ns() - began)
        await asyncio.sleep(0.02)
    return baseline.percentiles(samples)


async def fan_out(socks):
    delays = {sock: [] for sock in socks}
    ends = [await connect(sock, delays[sock].append) for sock in socks]
    for _ in range(300):
        event = [time.monotonic_ns(), baseline.TEXT]
        for end in ends:
            end.send(event)
        await asyncio.sleep(0.005)
    return {"fanout_to_10": baseline.percentiles(list(map(max, zip(*delays.values(), strict=False))))}


def time_codec(value):
    """Freeing is left out, since one end can do that while the other works."""
    began = time.perf_counter_ns()
    there = msgpack.unpackb(packb(value))
    back = msgpack.unpackb(packb(there))
    assert back == value
    return time.perf_counter_ns() - began


async def large_values():
    gc.disable()
    heap.keep()
    return {
        title: baseline.percentiles(list(map(time_codec, [make()] * rounds)))
        for title, (rounds, make) in values.VALUES.items()
    }


async def report(work):
    Path("result.json").write_text(json.dumps(await work))
    os._exit(0)


SCENARIOS = {
    "calls": lambda: calls(start(echo), start(partial(relay, start(echo)))),
    "hooks": lambda: fan_out([start(partial(echo, kind=Observer)) for _ in range(10)]),
    "chat": lambda: chat(start(partial(relay, start(echo)))),
    "values": large_values,
}
uvloop.run(report(SCENARIOS[scenario]()))
