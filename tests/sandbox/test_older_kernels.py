"""A kernel treats a ruleset that leaves its newer rights out as an older kernel would."""

import json
import subprocess
import sys

import pytest

from plugbay_host.home import Home
from plugbay_host.plugins.system_paths import system_policy
from plugbay_runner.sandbox import landlock

LAUNCH = """
import runpy
from plugbay_runner.sandbox import landlock, linux
{pretence}
runpy.run_module("plugbay_runner.sandbox")
"""
ATTEMPTS = """
import json, os, socket, sys
outside, works = sys.argv[1], {}
os.makedirs("a"), os.makedirs("b")
for name, statement in {
    "write": "open('a/file', 'w').close(); os.chmod('a/file', 0o600); os.rename('a/file', 'a/new')",
    "move": "os.rename('a/new', 'b/new')",
    "read outside": "open(outside)",
    "empty outside": "os.truncate(outside, 0)",
    "signal": "os.kill(os.getppid(), 0)",
    "internet socket": "socket.socket()",
    "unix socket": "socket.socket(socket.AF_UNIX)",
    "datagram pair": "socket.socketpair(type=socket.SOCK_DGRAM)",
    "stream pair": "socket.socketpair()",
    "packet pair": "socket.socketpair(type=socket.SOCK_SEQPACKET)",
}.items():
    try:
        works[name] = not exec(statement)
    except OSError:
        pass
print(json.dumps(list(works)))
"""


@pytest.fixture
def confined(tmp_path, outside):
    (own := tmp_path / "own").mkdir()
    policy = system_policy(Home(tmp_path / "home"))
    policy = policy._replace(write=[str(own)], directory=str(own), network=False)

    def run(pretence):
        command = [sys.executable, "-c", LAUNCH.format(pretence=pretence), json.dumps(policy)]
        command += [sys.executable, "-S", "-c", ATTEMPTS, outside / "secret"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, text=True, **pipes) as process:
            return process.stdout.read(), process.stderr.read()

    return run


@pytest.mark.parametrize("version", [1, 2, 3, 5, 6, 9])
def test_each_version_of_landlock_enforces_what_the_manual_says(confined, version):
    printed, complaint = confined(f"landlock.version = lambda: {version}")

    assert not complaint
    works = {"write": True, "stream pair": True, "packet pair": True}
    works |= {"move": version >= landlock.MOVES, "empty outside": version < landlock.TRUNCATION}
    works |= {"signal": version < landlock.SCOPES}
    works |= dict.fromkeys(("unix socket", "datagram pair"), version >= landlock.UNIX_PATHS)
    assert set(json.loads(printed)) == set(filter(works.get, works))


def test_a_service_that_may_not_call_openat2_is_told_so(confined):
    _, complaint = confined("linux._OPENAT2 = -1")

    assert "RestrictSUIDSGID" in complaint
