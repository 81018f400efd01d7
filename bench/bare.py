"""MessagePack between forked processes, and nothing else: what a host is compared with."""

import asyncio
import os
import socket

import msgpack
import uvloop
from ormsgpack import packb


class End(asyncio.Protocol):
    """Hands each message to `take`. If that is None, it sends the message back."""

    def __init__(self, take):
        self.take = take or self.send
        self.unpacker = msgpack.Unpacker()
        self.loop = asyncio.get_running_loop()

    def connection_made(self, transport):
        self.transport = transport

    def send(self, message):
        self.transport.write(packb(message))

    def call(self, message):
        self.send(message)
        answer = self.loop.create_future()
        self.take = answer.set_result
        return answer

    def data_received(self, data):
        self.unpacker.feed(data)
        for message in self.unpacker:
            self.take(message)

    def connection_lost(self, exc):
        os._exit(0)


async def connect(sock, take=None, kind=End):
    return (await asyncio.get_running_loop().create_unix_connection(lambda: kind(take), sock=sock))[1]


async def echo(sock, kind=End):
    await connect(sock, kind=kind)
    await asyncio.Event().wait()


def start(child):
    """The socket of a new process that runs `child`."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        uvloop.run(child(theirs))
    theirs.close()
    return ours
