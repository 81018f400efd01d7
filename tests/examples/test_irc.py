"""The IRC example, through the server ngircd, to the client ii."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

from command_line import copy_examples, running, write_plugin
from kit import need

NGIRCD = shutil.which("ngircd", path=f"{os.environ['PATH']}:/usr/sbin")

SERVER_CONFIG = """
[Global]
Name = irc.test
Info = test
Listen = 127.0.0.1
Ports = {port}
MotdPhrase = test
[Limits]
MaxPenaltyTime = 0
[Options]
DNS = no
Ident = no
PAM = no
RequireAuthPing = yes
"""

BOT_CONFIG = """
[plugin]
enabled = true
[irc]
server = "127.0.0.1"
port = {port}
tls = false
nick = "{nick}"
channels = ["#Room"]
max_lines = 4
seconds_per_line = 0
"""

RAMBLER = r"""
@Command("ramble", pattern="^/ramble")
async def ramble(self, stream_id, **_):
    await self.ctx.send.text("one\r\nQUIT :gone\n" + "好" * 600, stream_id)
"""


@pytest.fixture(autouse=True)
def programs():
    need("ngircd")
    need("ii")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def program(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def server(folder, port):
    config = folder / "ngircd.conf"
    config.write_text(SERVER_CONFIG.format(port=port))
    with program(NGIRCD, "--nodaemon", "--config", config) as process:
        assert any("Now listening on" in line for line in process.stdout)
        yield


class Client:
    """ii keeps a folder per chat, with a FIFO to write to and a file of what was said."""

    def __init__(self, folder):
        self.folder = folder

    def type(self, chat, text):
        (self.folder / chat / "in").write_text(text + "\n")

    def wait_for(self, chat, text, times=1):
        out, deadline = self.folder / chat / "out", time.monotonic() + 30
        # ii offers no event, only this file.
        while (said := out.read_text("utf-8") if out.exists() else "").count(text) < times:
            assert time.monotonic() < deadline, f"No {text!r} in:\n{said}"
            time.sleep(0.01)
        return said


@contextmanager
def client(folder, port, nick):
    with program("ii", "-s", "127.0.0.1", "-p", str(port), "-n", nick, "-i", folder):
        user = Client(folder / "127.0.0.1")
        user.wait_for("", "Welcome")
        user.type("", "/j #room")
        user.wait_for("#room", "has joined")
        yield user


def make_home(folder, port, nick):
    home = copy_examples(folder / "home", "irc", "hello", "counter")
    (home / "plugins" / "irc" / "config.toml").write_text(BOT_CONFIG.format(port=port, nick=nick))
    write_plugin(home, "rambler", RAMBLER)
    return home


def test_a_conversation_goes_on_through_a_reload(tmp_path, port):
    home = make_home(tmp_path, port, "plugbay")
    with server(tmp_path, port), client(tmp_path / "ann", port, "ann") as ann, running(home) as daemon:
        ann.wait_for("#room", "has joined", times=2)
        ann.type("#room", "!count")
        ann.wait_for("#room", "<plugbay> Count: 1")

        daemon("reload", "examples.irc")
        ann.wait_for("#room", "has joined", times=3)
        ann.type("#room", "plugbay: /count")
        ann.wait_for("#room", "<plugbay> Count: 2")

        ann.type("", "/j plugbay !hello")
        ann.wait_for("plugbay", "<plugbay> Hello!")

        ann.type("#room", "!ramble")
        lines = ann.wait_for("#room", "the rest is too long").splitlines()[-5:]
        assert [line.partition("<plugbay> ")[2] for line in lines[:4]] == [
            "one",
            "QUIT :gone",
            "好" * 127,
            "好" * 127,
        ]


def test_it_gives_way_on_a_taken_nick_and_outlasts_the_server(tmp_path, port):
    home = make_home(tmp_path, port, "ann")
    with ExitStack() as outlasting:
        with server(tmp_path, port), client(tmp_path / "ann", port, "ann") as ann:
            daemon = outlasting.enter_context(running(home, ready="Connected"))
            joined = ann.wait_for("#room", "has joined", times=2)
            assert re.search(r" ann\d+\(", joined)

        with server(tmp_path, port), client(tmp_path / "bob", port, "bob") as bob:
            assert daemon.wait_for_log("Connected")["event"].endswith("as ann")
            bob.type("", "/j ann !hello")
            bob.wait_for("ann", "<ann> Hello!")
