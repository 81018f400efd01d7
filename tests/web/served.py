"""A host's API in the test's own process."""

import json
from contextlib import asynccontextmanager

import httpx

from plugbay_host.web.listener import listen_on
from plugbay_host.web.server import serving


@asynccontextmanager
async def served(host):
    with listen_on(0) as listener:
        async with serving(host, listener) as url:
            token = json.loads(host.home.daemon_file.read_text())["token"]
            options = {"headers": bearer(token), "trust_env": False, "timeout": 30}
            async with httpx.AsyncClient(base_url=f"{url}/api/v1", **options) as client:
                client.root = url
                yield client


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def ok(request):
    response = await request
    assert response.status_code == 200, response.text
    return response.json()


async def audited(api):
    entries = await ok(api.get("/audit"))
    return [(each["via"], each["action"], each["plugin"], each["detail"]) for each in reversed(entries)]
