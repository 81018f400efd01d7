import asyncio
import random
import socket

import pytest
import uvloop

from plugbay_runner.wire import GuardedPeer, TrustingPeer
from plugbay_sdk.errors import CallFailed, ErrorCode


class End:
    def __init__(self):
        self.release = asyncio.Event()
        self.finished = asyncio.Event()
        self.gone = asyncio.get_running_loop().create_future()

    async def connect(self, sock, kind=TrustingPeer):
        self.peer = kind(self)
        self.transport, _ = await asyncio.get_running_loop().create_unix_connection(
            lambda: self.peer, sock=sock
        )
        return self

    async def serve(self, call_id, method, params):
        if method == "count_down":
            return params[0] and 1 + await self.peer.request(method, [params[0] - 1], 30)
        if method == "wait":
            await self.release.wait()
            self.finished.set()
        if method == "deny":
            raise CallFailed(ErrorCode.E_CAPABILITY_DENIED, "no", {"why": "because"})
        return params

    def notified(self, method, params):
        self.release.set()

    def disconnected(self, fault):
        self.gone.set_result(fault)


@pytest.fixture
async def ends():
    left, right = socket.socketpair()
    host, runner = await End().connect(left, GuardedPeer), await End().connect(right)
    yield host, runner
    host.peer.close()
    await asyncio.gather(host.gone, runner.gone)


async def test_calls_nest_both_ways_and_overtake_each_other(ends):
    host, _ = ends
    slow = host.peer.request("wait", ["slow"], 30)
    assert await host.peer.request("count_down", [20], 30) == 20
    assert not slow.done()
    host.peer.notify("release", [])
    assert await slow == ["slow"]


async def test_an_error_keeps_its_code_and_details(ends):
    with pytest.raises(CallFailed) as failed:
        await ends[0].peer.request("deny", [], 30)
    assert (str(failed.value), failed.value.details) == ("[E_CAPABILITY_DENIED] no", {"why": "because"})


async def test_a_timeout_frees_the_caller_and_leaves_the_handler_running(ends):
    host, runner = ends
    patient = host.peer.request("wait", [], 30)
    with pytest.raises(CallFailed, match="E_TIMEOUT"):
        await host.peer.request("wait", [], 0.01)
    assert len(runner.peer.serving) == 2
    runner.release.set()
    assert await patient == []


async def test_requests_wait_unencoded_while_the_other_end_does_not_read(ends):
    host, runner = ends
    runner.transport.pause_reading()
    blob = bytes(1 << 20)
    calls = [host.peer.request("echo", [number, blob], 30) for number in range(40)]
    assert host.transport.get_write_buffer_size() < 3 << 20
    runner.transport.resume_reading()
    assert [answer[0] for answer in await asyncio.gather(*calls)] == list(range(40))


async def test_large_messages_both_ways_at_once_do_not_deadlock(ends):
    blob = bytes(4 << 20)
    calls = [end.peer.request("echo", [blob], 30) for end in ends for _ in range(5)]
    assert await asyncio.gather(*calls) == [[blob]] * 10


@pytest.mark.parametrize("loop", [asyncio.new_event_loop, uvloop.new_event_loop])
def test_large_and_small_messages_that_wait_together_arrive_whole_and_in_order(loop):
    chance = random.Random(1)
    sizes = [chance.choice([1, 200_000, 256_000, 700_000, 3 << 20]) for _ in range(40)]
    sent = [[chance.randbytes(size), "after"] for size in sizes]

    async def exchange():
        wires = socket.socketpair()
        for wire in wires:
            wire.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        host, runner = await End().connect(wires[0], GuardedPeer), await End().connect(wires[1])
        calls = [host.peer.request("echo", params, 30) for params in sent]
        answers = [await answer async for answer in asyncio.as_completed(calls)]
        host.peer.close()
        await asyncio.gather(host.gone, runner.gone)
        return answers

    assert asyncio.run(exchange(), loop_factory=loop) == sent


async def test_junk_closes_the_connection_and_fails_its_calls(ends):
    host, runner = ends
    waiting = host.peer.request("wait", [], 30)
    runner.transport.write(b"\xc1")
    with pytest.raises(CallFailed, match="E_DISCONNECTED"):
        await waiting
    assert "not valid MessagePack" in await host.gone
    runner.release.set()
