"""A plugin that answers a command, and misbehaves when asked to."""

import asyncio
import ctypes
import gc
import logging
import os
import subprocess
import sys
import time
from contextlib import suppress

import msgpack

from plugbay_runner.wire import Peer
from plugbay_sdk import Command, HookHandler, Plugin, Tool
from plugbay_sdk.capabilities import CAPABILITIES
from plugbay_sdk.errors import CallFailed

NAME = "@NAME@"


def wire():
    return next(each for each in gc.get_objects() if isinstance(each, Peer))._transport


def send_raw(value):
    wire().write(b"\x93\x02\xa4junk\x91" + value)


def array(count):
    return b"\xdd" + count.to_bytes(4)


def for_a_second():
    end = time.monotonic() + 1
    while time.monotonic() < end:
        yield


class Subject(Plugin):
    async def on_load(self):
        self.hook_hangs = False

    async def on_unload(self):
        pass

    async def on_config_update(self, scope, config_data, version):
        pass

    @Command("echo", pattern=rf"^/{NAME} (?P<token>\d+)$")
    async def echo(self, stream_id, matched_groups, **_):
        return await self.ctx.send.text(matched_groups["token"], stream_id), "", True

    @Command("hang", pattern=rf"^/hang {NAME}$", timeout_ms=2000)
    async def hang(self, **_):
        await asyncio.sleep(2.1)

    @Command("catastrophe", pattern=rf"^/match {NAME} (a|aa)+$")
    async def catastrophe(self, **_):
        pass

    @HookHandler(f"chaos.{NAME}")
    async def hook(self, **_):
        if self.hook_hangs:
            await asyncio.sleep(1)

    @Tool("pid")
    async def pid(self):
        return os.getpid()

    @Tool("misbehave", timeout_ms=20_000)
    async def misbehave(self, how):
        return await getattr(self, how)()

    async def exit(self):
        os._exit(3)

    async def abort(self):
        os.abort()

    async def segfault(self):
        ctypes.string_at(0)

    async def sleep(self):
        asyncio.get_running_loop().call_later(0.01, time.sleep, 600)

    async def spin(self):
        asyncio.get_running_loop().call_later(0.01, sum, range(10**15))

    async def hang_hook(self):
        self.hook_hangs = True

    async def allocate(self):
        self.hoard = b"x" * (300 << 20)

    async def allocate_in_child(self):
        code = "import time; hoard = b'x' * (300 << 20); time.sleep(600)"
        self.child = subprocess.Popen([sys.executable, "-c", code])

    async def start_child(self):
        self.child = subprocess.Popen(["sleep", "600"])

    async def junk(self):
        wire().write(b"\xc1" * 1000)

    async def balloon(self):
        send_raw(array(200) + (array(100_000) + b"\x90" * 100_000) * 200)

    async def lying_headers(self):
        send_raw(array(1 << 19) * 1000)

    async def slow_to_decode(self):
        date = msgpack.packb(msgpack.ExtType(2, b"2020-01-01"))
        for _ in range(5):
            send_raw(array(60_000) + date * 60_000)
            send_raw(array(200_000) + b"\x80" * 200_000)

    async def slow_in_pieces(self):
        """Each is small enough to arrive whole."""
        date = msgpack.packb(msgpack.ExtType(2, b"2020-01-01"))
        for _ in range(20):
            for value in (
                array(10) + (array(1000) + date * 1000) * 10,
                array(99) + (array(999) + b"\x80" * 999) * 99,
            ):
                send_raw(value)
                await asyncio.sleep(0.001)

    async def stop_reading(self):
        wire().pause_reading()
        self.calls = [asyncio.ensure_future(self.ctx.knowledge.search("1")) for _ in range(600)]

    async def flood_stdout(self):
        for _ in for_a_second():
            print("x\n" * 1000)

    async def flood_log(self):
        for _ in for_a_second():
            logging.warning("Again")

    async def long_line(self):
        print("x" * (20 << 20), file=sys.stderr)

    async def flood_calls(self):
        async def call():
            for _ in for_a_second():
                await self.ctx.chat.get_all_streams()

        await asyncio.gather(*(call() for _ in range(2000)))

    async def flood_warnings(self):
        for _ in for_a_second():
            for name in CAPABILITIES:
                with suppress(CallFailed):
                    await self.ctx.call_capability(name)

    async def largest_answer(self):
        return len(await self.ctx.knowledge.search("63"))

    async def largest_result(self):
        return bytes(63 << 20)


def create_plugin():
    return Subject()
