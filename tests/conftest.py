import signal
from collections import Counter
from contextlib import AsyncExitStack

import psutil
import pytest

from kit import Plugins, Turnstile, eventually, is_alive
from plugbay_host import Host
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


@pytest.fixture
async def start(plugins, turnstile):
    """`host = await start()` runs a host on the `plugins` home. No process may outlive it."""
    before = set(psutil.Process().children(recursive=True))
    async with AsyncExitStack() as stack:

        async def start_host(*, watch=False, hooks=()):
            host = Host(plugins.home, watch=watch)
            host.capabilities.provide(KnowledgeSearch, turnstile)
            for name in hooks:
                host.define_hook(name)
            return await stack.enter_async_context(host)

        yield start_host
        started = set(psutil.Process().children(recursive=True)) - before
        ours = [process.pid for process in started if _is_ours(process)]
    await eventually(lambda: not any(map(is_alive, ours)), timeout=5)


def _is_ours(process):
    try:
        return "plugbay_runner" in " ".join(process.cmdline())
    except psutil.Error:
        return False
