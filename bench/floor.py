"""The least that a scenario's work costs here, with no host at all: `floor.py PEERS SCENARIO`.

A call is MessagePack on socket pairs between uvloop processes, with no routing, check, deadline or sandbox.
An echo of a large value is only msgpack's encoding and decoding, in one process, with the collector off.
"""

import asyncio
import gc
import json
import os
import socket
import sys
import time
from importlib import import_module
from pathlib import Path

import msgpack
import uvloop
import values

from plugbay_runner.wire import heap

peers, scenario = sys.argv[1:]
sys.path.insert(0, peers)
baseline = import_module("maibot_baseline")
pack = msgpack.Packer().pack


class End(asyncio.Protocol):
    """Hands each message to `take`, which at first sends it back."""

    def connection_made(self, transport):
        self.transport = transport
        self.unpacker = msgpack.Unpacker()
        self.take = self.send

    def send(self, message):
        self.transport.write(pack(message))

    def data_received(self, data):
        self.unpacker.feed(data)
        self.take(self.unpacker.unpack())

    def connection_lost(self, exc):
        os._exit(0)


async def connect(sock):
    return (await asyncio.get_running_loop().create_unix_connection(End, sock=sock))[1]


async def serve(sock, child):
    far = child and await connect(child)
    near = await connect(sock)
    if far:
        near.take, far.take = far.send, near.send
    await asyncio.Event().wait()


def start_echo(relays=0):
    """The socket of a child that echoes, behind so many others that pass messages on as the host does."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        uvloop.run(serve(theirs, start_echo(relays - 1) if relays else None))
    theirs.close()
    return ours


async def time_calls(sock):
    end, loop = await connect(sock), asyncio.get_running_loop()

    def call():
        end.send([0, 1, "call", ["echo", {"data": baseline.TEXT}, None]])
        answer = loop.create_future()
        end.take = answer.set_result
        return answer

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


def time_codec(value):
    """Freeing is left out, since one end can do that while the other works."""
    began = time.perf_counter_ns()
    there = msgpack.unpackb(pack(value))
    back = msgpack.unpackb(pack(there))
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


uvloop.run(report(calls(start_echo(), start_echo(1)) if scenario == "calls" else large_values()))
