import asyncio

import pytest

from chat.mock_gateway import ECHO, Gateway


@pytest.fixture
def gateway(plugins):
    plugins.write("test.echo", ECHO)
    return Gateway(plugins)


@pytest.fixture
def unconsumed():
    return asyncio.Queue()


@pytest.fixture
def connect(start, gateway, unconsumed):
    """Start a host that has the mock gateway and an /echo command."""

    async def start_connected(**options):
        host = gateway.host = await start(**options)
        host.chat.on_unconsumed = unconsumed.put
        return host

    return start_connected
