"""The least that a round trip between two Python processes costs here: bare bytes on a socket pair."""

import asyncio
import os
import socket
import statistics
import time

import uvloop

MESSAGE = b"x" * 100
ROUNDS = 10_000


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(data)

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


async def echo(sock):
    await asyncio.get_running_loop().create_unix_connection(Echo, sock=sock)
    await asyncio.Event().wait()


async def call(sock):
    loop, samples = asyncio.get_running_loop(), []
    transport, caller = await loop.create_unix_connection(Caller, sock=sock)
    for _ in range(ROUNDS):
        began = time.perf_counter()
        await caller.ask(MESSAGE)
        samples.append(time.perf_counter() - began)
    transport.close()
    print(f"Bare round trip, median: {statistics.median(samples) * 1e6:.0f} µs")


def start_echo():
    """The socket of a child that echoes."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        uvloop.run(echo(theirs))
    theirs.close()
    return ours


if __name__ == "__main__":
    uvloop.run(call(start_echo()))
