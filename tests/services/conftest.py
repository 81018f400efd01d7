import pytest
from aiohttp import web

from chat.mock_gateway import Gateway
from plugbay_host import Host


@pytest.fixture
def plugin(plugins):
    """`await plugin.ctx("db.get", ...)` calls a proxy in a real plugin, which is also a gateway."""
    return Gateway(plugins)


@pytest.fixture
async def run(plugins, plugin, fork_server):
    """`await run()` starts the host, or restarts it, with every built-in back end."""

    async def stop():
        if plugin.host:
            await plugin.host.__aexit__(None, None, None)

    async def start(*others):
        await stop()
        host = await Host(plugins.home, watch=False, launcher=fork_server.lend(plugins.home)).__aenter__()
        for each in (plugin, *others):
            each.host = host
        return host

    yield start
    await stop()


@pytest.fixture
async def serve():
    """`url = await serve(handler)` answers every request on a loopback address."""
    runners = []

    async def start(handler, address="127.0.0.1"):
        runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.1)
        runners.append(runner)
        await runner.setup()
        await web.TCPSite(runner, address, 0).start()
        return f"http://{address}:{runner.addresses[0][1]}"

    yield start
    for runner in runners:
        await runner.cleanup()
