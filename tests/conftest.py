import os
import signal
from collections import Counter
from contextlib import AsyncExitStack

import psutil
import pytest
from anyio.from_thread import start_blocking_portal

from kit import Plugins, Turnstile, command_of, eventually, is_alive
from plugbay_host import Host
from plugbay_host.plugins.system_paths import passed_variables
from plugbay_host.runtime.launchers import ForkServer
from plugbay_sdk.capabilities.knowledge import KnowledgeSearch


def pytest_configure():
    # Under nohup or `&`, the processes that tests signal would inherit deafness. A handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_terminal_summary(terminalreporter):
    """Each reason once, where `-rs` would repeat it for each test."""
    skipped = terminalreporter.stats.get("skipped", [])
    for reason, count in Counter(report.longrepr[2] for report in skipped).most_common():
        terminalreporter.line(f"SKIPPED {count}: {reason.removeprefix('Skipped: ')}", yellow=True)


@pytest.fixture
def plugins(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    return Plugins(home)


@pytest.fixture
def turnstile():
    return Turnstile()


class SharedForkServer:
    """Starting one takes longer than most tests do."""

    def __init__(self, server):
        self._server = server
        self._variables = passed_variables()

    def lend(self, home):
        """None to a test that names a launcher or sets a runner's variables: it gets its own."""
        settings = home / "plugbay.toml"
        if passed_variables() != self._variables or (
            settings.is_file() and b"launcher" in settings.read_bytes()
        ):
            return None
        self._server.__init__()  # Each test has its own event loop.
        return self._server

    def owns(self, pid):
        """Whether that is a process that waits for the next launch."""
        return os.getsid(pid) == self._server._server.pid


@pytest.fixture(scope="session")
def fork_server():
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(ForkServer()) as server:
        yield SharedForkServer(server)


@pytest.fixture
def new_host(plugins, fork_server):
    """For a test that enters and leaves a host itself."""
    return lambda watch=False: Host(plugins.home, watch=watch, launcher=fork_server.lend(plugins.home))


@pytest.fixture
async def start(new_host, turnstile, fork_server):
    """`host = await start()` runs a host on the `plugins` home. No process may outlive it."""
    before = set(psutil.Process().children(recursive=True))
    async with AsyncExitStack() as stack:

        async def start_host(*, watch=False, hooks=()):
            host = new_host(watch)
            host.capabilities.provide(KnowledgeSearch, turnstile)
            for name in hooks:
                host.define_hook(name)
            return await stack.enter_async_context(host)

        yield start_host
        started = set(psutil.Process().children(recursive=True)) - before
        ours = [process.pid for process in started if _is_ours(process, fork_server)]
    await eventually(lambda: not any(map(is_alive, ours)), timeout=5)


def _is_ours(process, fork_server):
    try:
        return "plugbay_runner" in " ".join(command_of(process)) and not fork_server.owns(process.pid)
    except ProcessLookupError:
        return False
