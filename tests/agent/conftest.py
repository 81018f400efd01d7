import pytest

from chat.mock_gateway import Gateway
from model_server import ModelServer


@pytest.fixture
async def model():
    async with ModelServer() as server:
        yield server


@pytest.fixture
def gateway(plugins):
    return Gateway(plugins)


@pytest.fixture
def bot(start, plugins, gateway, model):
    """`host = await bot(settings)` has the mock gateway and the scripted model."""

    async def start_bot(settings=""):
        plugins.settings(model.settings(f"[chat]\ntyping_speed = 0\n{settings}", retries=0))
        gateway.host = await start()
        return gateway.host

    return start_bot
