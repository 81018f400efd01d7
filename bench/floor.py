"""The least that calls between Python processes cost here: bare bytes on socket pairs, and nothing else."""

import asyncio
import os
import socket
import statistics
import time

import uvloop

MESSAGE = b"x" * 100
ROUNDS = 10_000


class End(asyncio.Protocol):
    """Writes what it receives to `onward`, which at first is its own socket."""

    def connection_made(self, transport):
        self.transport = self.onward = transport

    def data_received(self, data):
        self.onward.write(data)

    def connection_lost(self, exc):
        os._exit(0)


class Caller(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport
        self.loop = asyncio.get_running_loop()

    def ask(self, data):
        self.transport.write(data)
        self.answer = self.loop.create_future()
        return self.answer

    def data_received(self, data):
        self.answer.set_result(data)


async def connect(protocol, sock):
    return (await asyncio.get_running_loop().create_unix_connection(protocol, sock=sock))[1]


async def serve(sock, child):
    near = await connect(End, sock)
    if child:
        far = await connect(End, child)
        near.onward, far.onward = far.transport, near.transport
    await asyncio.Event().wait()


def start_echo(relays=0):
    """The socket of a child that echoes, behind so many others that pass bytes on as the host does."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        uvloop.run(serve(theirs, start_echo(relays - 1) if relays else None))
    theirs.close()
    return ours


async def median_us(sock):
    caller, samples = await connect(Caller, sock), []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        await caller.ask(MESSAGE)
        samples.append(time.perf_counter() - began)
    caller.transport.close()
    return statistics.median(samples) * 1e6


if __name__ == "__main__":
    for title, relays in (("There and back", 0), ("Through a third process, as an API call goes", 1)):
        print(f"{title}: {uvloop.run(median_us(start_echo(relays))):.0f} µs")
