import json
import os

import pytest

from plugbay_host.home import Home
from plugbay_host.plugins.market import Market, MarketError


async def test_a_local_index_is_parsed_again_only_once_it_has_changed(tmp_path):
    def write(name, **row):
        (tmp_path / name).write_text(json.dumps([row]))
        os.utime(tmp_path / name, (0, 0))

    write("plugins.json", id="a", repositoryUrl="somewhere")
    market = Market(Home(tmp_path), "plugins.json")
    assert (await market.load()).entries is (await market.load()).entries

    write("plugins.json", id="b", repositoryUrl="somewhere")
    assert [entry.name for entry in (await market.load()).entries] == ["b"]
    write("plugin_details.json", id="b", manifest={"name": "Bee"})
    assert [entry.name for entry in (await market.load()).entries] == ["Bee"]

    (tmp_path / "plugins.json").write_text("[")
    for _ in range(2):
        with pytest.raises(MarketError, match="is not a market index"):
            await market.load()
