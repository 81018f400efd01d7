"""A real SIGKILL before each change to the disk leaves wholly one version."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from command_line import plugbay, running
from plugbay_host.home import Home
from plugbay_host.plugins.discovery import discover
from plugbay_host.plugins.install import exchange, receipts

ID = "acme.notes"
DATA = {"config.toml": "mine = 1", "scores.json": "played"}
V1 = {"old.py": "", "same.txt": "", "a/asset.txt": "1", "gone.txt": "", "scores.json": "1"}
V2 = {"new.py": "", "same.txt": "", "a/asset.txt": "2", "b/added.txt": "", "scores.json": "2"}

# Forks once for each point, on a copy of the home, so that the libraries are imported only once.
KILLER = """
import asyncio, itertools, os, shutil, signal, sys
from plugbay_host.home import Home
from plugbay_host.plugins.install.exchange import Exchange
from plugbay_host.plugins.install.sources import parse_source
from plugbay_host.plugins.install.staging import Staging
from plugbay_host.settings import Settings

original, source, ending = sys.argv[1:]
for point in itertools.count():
    home = Home(shutil.copytree(original, f"{original}-{point}"))
    if not (pid := os.fork()):
        staging, changes = Staging(home, Settings()), itertools.count()
        with staging.claim(asyncio.run(staging.stage(parse_source(source))).token) as staged:
            def count(event, _):
                if event in ("os.rename", "os.remove") and next(changes) == point:
                    os.kill(os.getpid(), signal.SIGKILL)
            sys.addaudithook(count)
            change = Exchange.to(home, staged.receipt, staged.previous)
            change.begin(staged.files)
            getattr(change, ending)()
            os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) != -signal.SIGKILL:
        sys.exit(status)
"""


def texts(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("ending", "outcomes"), [("commit", ["1.0", "2.0"]), ("undo", ["1.0"])])
async def test_a_kill_at_every_step_of_the_exchange(start, plugins, releases, install, ending, outcomes):
    shipped = {"1.0": releases.folder("1.0", files=V1), "2.0": releases.folder("2.0", files=V2)}
    await install(await start(), releases.zip("1.0", files=V1))
    for name, text in DATA.items():
        plugins.put(ID, name, text)
    # The host is still writing to these, and a file that it renames meanwhile would fail the copy.
    in_use = shutil.ignore_patterns("*.db*", "snapshots", "logs", "temp")
    copy = shutil.copytree(plugins.home, releases.root / "home", ignore=in_use)
    subprocess.run([sys.executable, "-c", KILLER, copy, shipped["2.0"], ending], check=True, timeout=60)

    versions = []
    for point in range(len(list(releases.root.glob("home-*")))):
        home = Home(releases.root / f"home-{point}")
        assert set(discover(home)) <= {ID}
        exchange.recover(home)
        versions.append(version := receipts.read_receipt(home, ID).version)
        assert list(home.plugins.iterdir()) == [home.plugins / ID]
        assert texts(home.plugins / ID) == texts(shipped[version]) | DATA, point
        saved = {path.name for path in receipts.replaced_in(home, ID).rglob("*.txt")}
        assert saved == ({"asset.txt", "gone.txt"} if version == "2.0" else set()), point
    assert len(versions) > 10 and [version for version, _ in itertools.groupby(versions)] == outcomes


def test_a_daemon_killed_while_the_new_version_loads_comes_back_with_the_old(plugins, releases):
    home, fifo = plugins.home, plugins.data(ID) / "loading"
    hangs = 'async def on_load(self):\n    open(Path(self.ctx.paths.data_dir) / "loading", "w").close()\n'
    new = releases.zip("2.0", hangs + "    await asyncio.sleep(600)", files=V2)
    with running(home) as daemon, ThreadPoolExecutor() as pool:
        daemon("install", str(releases.zip("1.0", files=V1)), "--yes")
        before = texts(home / "plugins")
        os.mkfifo(fifo)
        upgrade = pool.submit(plugbay, home, "install", str(new), "--yes", status=1)
        fifo.read_text()
        daemon.process.send_signal(signal.SIGKILL)
        assert "stopped" in upgrade.result().stderr
    with running(home) as daemon:
        assert {key: each["version"] for key, each in daemon.json("status", "--json").items()} == {ID: "1.0"}
    assert texts(home / "plugins") == before and not any(home.glob(".plugbay/staging/*"))
