"""`ctx.market` and `ctx.webui`."""

import json
from hashlib import sha256
from pathlib import Path

import httpx
import pytest
from aiohttp import web

from chat.mock_gateway import Gateway
from command_line import running
from plugbay_host import CallFailed

GIF = b"GIF89a picture"


async def test_the_market_is_searched_and_readmes_are_read(plugins, plugin, run, serve):
    async def repository(request):
        found = request.path == "/dice/raw/HEAD/README.md"
        return web.Response(text="\ufeff# 骰子 rolls" if found else "", status=200 if found else 404)

    public, private = await serve(repository, "127.0.0.2"), await serve(repository)
    rows = [
        {
            "id": name,
            "repositoryUrl": f"{url}/dice.git",
            "manifest": {"version": "1.2.0", "categories": ["fun"]},
        }
        for name, url in (("b.dice", public), ("a.dice", private), (plugin.id, private))
    ]
    (plugins.home / "plugins.json").write_text(json.dumps(rows))
    plugins.put(plugin.id, "README.md", "Local")
    plugins.settings('[install]\nmarket = "plugins.json"\n[network]\nallow_private = ["127.0.0.2/32"]')
    await run()

    page = await plugin.ctx("market.search", "dice", limit=1, page=2)
    assert (page["total"], page["matched"], [each["id"] for each in page["plugins"]]) == (3, 2, ["b.dice"])
    assert page["pagination"] == {"total_pages": 2, "has_next": False, "has_previous": True}
    assert (await plugin.ctx("market.get_detail", plugin.id))["plugin"]["installed"] is True
    assert (await plugin.ctx("market.get_readme", plugin.id))["content"] == "Local"
    readme = await plugin.ctx("market.get_readme", "b.dice", max_chars=4)
    assert (readme["content"], readme["truncated"]) == ("# 骰子", True)
    with pytest.raises(CallFailed, match="not a public address"):
        await plugin.ctx("market.get_readme", "a.dice")
    with pytest.raises(CallFailed, match=r"E_CAPABILITY_FAILED.*has no plugin"):
        await plugin.ctx("market.get_detail", "absent")


def test_an_upload_is_claimed_once_by_its_plugin_and_through_no_link(plugins, plugin, tmp_path):
    other = Gateway(plugins, "test.other", on_load="pass")
    with running(plugins.home) as daemon:
        address = daemon.address
        headers = {"Authorization": f"Bearer {address['token']}"}
        with httpx.Client(
            base_url=f"{address['url']}/api/v1/plugins", headers=headers, trust_env=False
        ) as api:
            assert "not a picture" in api.post(f"{plugin.id}/uploads", content=b"<html>").text
            upload_id = api.post(f"{plugin.id}/uploads", content=GIF).json()["upload_id"]

            def claim(who):
                call = {"name": "webui.claim_upload", "args": [upload_id], "kwargs": {}}
                return api.post(f"{who.id}/tools/ctx", json=call)

            assert "No such upload" in claim(other).text
            (link := plugins.data(plugin.id) / "uploads").symlink_to(tmp_path)
            assert "not a link" in claim(plugin).text
            link.unlink()
            claimed = claim(plugin).json()["result"]
            assert "No such upload" in claim(plugin).text

    assert Path(claimed["path"]) == link / f"{upload_id}.gif"
    assert (Path(claimed["path"]).read_bytes(), claimed["sha256"]) == (GIF, sha256(GIF).hexdigest())
