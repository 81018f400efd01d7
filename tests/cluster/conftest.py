from contextlib import AsyncExitStack

import pytest

from machines import Machines
from plugbay_host import Host
from plugbay_sdk.capabilities.knowledge import KnowledgeSearch


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A broker and two workers, for tests that break neither. Each test uses plugin ids of its own."""
    with Machines(tmp_path_factory.mktemp("machines")) as machines:
        machines.start_all()
        yield machines


@pytest.fixture
def machines(tmp_path):
    with Machines(tmp_path) as machines:
        yield machines


@pytest.fixture
async def start(plugins, turnstile, fork_server):
    """As the usual one, but workers' processes outlive the host. `Machines` checks that they end."""
    async with AsyncExitStack() as stack:

        async def start_host():
            host = Host(plugins.home, watch=False, launcher=fork_server.lend(plugins.home))
            host.capabilities.provide(KnowledgeSearch, turnstile)
            return await stack.enter_async_context(host)

        yield start_host
