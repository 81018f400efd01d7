import asyncio
import random

import msgpack
import pytest

from kit import eventually
from plugbay_host.cluster.broker import MAX_MESSAGE_BYTES
from plugbay_host.cluster.cargo import Berth
from plugbay_host.cluster.link import WINDOW, Kind, Link, Tunnel
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home


class Side:
    """A link with one tunnel, whose messages go straight to the other side."""

    def __init__(self):
        self.link = Link(self, "subject", "session", lambda *_: None)
        self.tunnel = Tunnel(self.link, 1, self, 4 << 20)
        self.wire, self.messages, self.full = [], [], False

    def publish(self, subject, data):
        assert len(data) <= MAX_MESSAGE_BYTES
        asyncio.get_running_loop().call_soon(self.other.link.receive, *msgpack.unpackb(data)[1:])

    def on_wire(self, data):
        self.wire.append(data)

    def on_message(self, kind, value):
        self.messages.append(value)

    def on_pressure(self, full):
        self.full = full


@pytest.fixture
async def sides():
    near, far = Side(), Side()
    near.other, far.other = far, near
    return near, far


async def test_everything_arrives_whole_and_in_order_but_only_a_window_while_paused(sides):
    near, far = sides
    chance = random.Random(1)
    pieces = [chance.randbytes(chance.choice([1, 100, 131_072, 131_073, 700_000])) for _ in range(60)]
    far.tunnel.pause()
    for piece in pieces:
        near.tunnel.write(piece)
        near.tunnel.tell(Kind.FILE, piece)
    near.tunnel.signal(Kind.KILL)
    await eventually(lambda: None in far.messages)
    assert near.full and sum(map(len, far.wire)) < 2 * WINDOW

    far.tunnel.resume()
    await eventually(lambda: len(far.messages) > len(pieces))
    assert far.wire == pieces and list(filter(None, far.messages)) == pieces and not near.full


async def test_a_gap_or_a_repeat_delivers_nothing(sides):
    for side, number in zip(sides, (0, 2), strict=True):
        with pytest.raises(ValueError, match="a message was lost"):
            side.link.receive(number, (1, Kind.WIRE, b"x", False))
        assert not side.wire


async def test_a_sender_that_ignores_the_window_is_refused(sides):
    _, far = sides
    far.tunnel.pause()
    frame = 1, Kind.WIRE, bytes(WINDOW // 4), False
    for number in range(1, 5):
        far.link.receive(number, frame)
    with pytest.raises(ValueError, match="more was sent"):
        far.link.receive(5, frame)


def test_a_worker_writes_through_no_link_in_a_plugin_s_folder(tmp_path):
    berth, outside = Berth(Home(tmp_path / "worker"), "acme"), tmp_path / "outside"
    for folder in (berth.folder, outside):
        folder.mkdir(parents=True)
    (berth.folder / "lib").symlink_to(outside)
    (berth.folder / "file").symlink_to(outside / "file")
    berth.put("file", b"new")
    for name in ("lib/file", "../../../outside/file"):
        with pytest.raises(PlugbayError):
            berth.put(name, b"new")
    assert not list(outside.iterdir())
