import pytest

from plugbay_host import Host
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home, HomeUnavailable


async def test_entering_twice_is_refused_and_the_host_still_stops(tmp_path):
    host = Host(tmp_path, watch=False)
    with Home(tmp_path).lock(), pytest.raises(HomeUnavailable):
        await host.__aenter__()

    async with host:
        with pytest.raises(PlugbayError, match="runs once"):
            await host.__aenter__()
        assert host.fleet.plugins == {}

    with Home(tmp_path).lock(), pytest.raises(PlugbayError, match="runs once"):
        await host.__aenter__()
