import asyncio
import base64
import json
from contextlib import AsyncExitStack

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from kit import eventually
from model_server import ModelServer
from web.held import held
from web.served import audited, bearer, ok

CONFIG = """
class Own(PluginConfigBase):
    city: str = Field(default="Oslo", min_length=2)
    api_key: str = Field(default="hush-hush")

class Settings(PluginConfigBase):
    own: Own = Field(default_factory=Own)
"""

PAGED = """
config_model = Settings
home = Page("Home", icon="icon.svg", pinned=True)

@Tool()
async def whose(self, mark: str = ""):
    await self.ctx.artifacts.save("large", bytes(2**20 + 1))
    await self.ctx.artifacts.save("small", self.ctx.plugin_id)
    return {"plugin": self.ctx.plugin_id + mark, "stored": await self.ctx.store.get("key")}

@Route("/whose")
async def route(self):
    return self.ctx.plugin_id
"""

FILES = {
    "pages/index.html": "<p>Hello",
    "pages/icon.svg": "<svg/>",
    "pages/子 目录/app.js": "1",
    "pages/code.py": "private = 1",
    "pages/.private.txt": "private",
    "private.txt": "private",
}


class Frame:
    def __init__(self, api, opened):
        self.api, self.id, self.url = api, opened["id"], api.root + opened["url"]

    def post(self, method, /, **params):
        return self.api.post(f"/frames/{self.id}/calls", json={"method": method, "params": params})

    async def call(self, method, /, **params):
        return (await ok(self.post(method, **params)))["result"]

    async def refusal(self, method, /, **params):
        response = await self.post(method, **params)
        assert 400 <= response.status_code < 500, response.text
        return response.json()["error"]["message"]


@pytest.fixture
async def open_frame(plugins, start):
    async with AsyncExitStack() as stack:

        async def run(settings="", **manifest):
            plugins.settings(settings)
            plugins.write("acme.own", PAGED, top=CONFIG, files=FILES, **manifest)
            plugins.write("acme.other", "@Tool()\ndef theirs(self): return 1")
            api = await stack.enter_async_context(held(await start()))
            return Frame(api, await ok(api.post("/plugins/acme.own/pages/home/frames")))

        yield run


async def test_a_frame_opens_only_listed_types_in_its_own_pages_folder(open_frame, plugins):
    frame, folder = await open_frame(), plugins.folder("acme.own")
    (folder / "pages" / "link.txt").symlink_to(folder / "private.txt")
    (folder / "pages" / "up").symlink_to(folder)
    base = frame.url.removesuffix("index.html")
    async with httpx.AsyncClient(trust_env=False, headers={"Origin": "null"}) as sandbox:
        page = await sandbox.get(frame.url)
        assert page.text == "<p>Hello"
        assert page.headers["content-security-policy"].startswith("sandbox allow-scripts allow-forms;")
        assert (
            (await sandbox.get(f"{base}子 目录/app.js")).headers["content-type"].startswith("text/javascript")
        )
        closed = "code.py .private.txt link.txt up/private.txt %2e%2e/private.txt %2e%2e/config.toml a%00.txt"
        for path in closed.split():
            assert (await sandbox.get(base + path)).status_code == 404, path
        assert (await sandbox.get(f"{frame.api.root}/pages/acme.own/index.html")).status_code == 404

        await ok(frame.api.delete(f"/frames/{frame.id}"))
        assert (await sandbox.get(frame.url)).status_code == 404


async def test_files_from_another_source_pass_the_same_checks(open_frame):
    async def read(path, limit):
        return f"remote {path}".encode()

    frame = await open_frame()
    frame.api.host.surface.pages.sources.append(lambda generation: read)
    assert (await frame.api.get(frame.url)).text == "remote index.html"
    assert (await frame.api.get(frame.url.replace(".html", ".py"))).status_code == 404


async def test_a_pin_is_the_operators_and_a_switch_closes_open_frames(open_frame):
    frame = await open_frame()
    api = frame.api
    [page] = await ok(api.get("/pages"))
    assert (page["pinned"], page["icon"]) == (True, "data:image/svg+xml;base64,PHN2Zy8+")
    await ok(api.put("/plugins/acme.own/pages/home", json={"pinned": False}))
    await api.host.reload("acme.own")
    assert await ok(api.get("/pages")) == [page | {"pinned": False, "generation": 2}]
    assert await frame.call("store.keys") == []

    await ok(api.put("/plugins/acme.own/components/PAGE/home", json={"enabled": False}))
    assert await ok(api.get("/pages")) == []
    assert (await api.get(frame.url)).status_code == 404
    assert "serves no page" in await frame.refusal("store.keys")


async def test_the_bridge_reaches_its_own_plugins_things_and_no_others(open_frame):
    frame = await open_frame()
    await frame.call("store.set", key="key", value=[1], plugin="acme.other", plugin_id="acme.other")
    assert await frame.api.host.key_values.keys("acme.other") == []
    assert [tool["name"] for tool in await frame.call("tools.list")] == ["whose"]
    assert await frame.call("tools.call", name="whose", arguments={"mark": "!"}) == {
        "plugin": "acme.own!",
        "stored": [1],
    }
    assert base64.b64decode((await frame.call("route", path="/whose"))["body"]) == b"acme.own"
    assert base64.b64decode(await frame.call("artifacts.read", path="small")) == b"acme.own"
    assert {each["path"] for each in await frame.call("artifacts.list")} == {"large", "small"}

    assert "larger than the limit" in await frame.refusal("artifacts.read", path="large")
    assert "plain relative path" in await frame.refusal("artifacts.read", path="../../acme.other/x")
    assert "has no tool" in await frame.refusal("tools.call", name="theirs")
    assert "plugin: Extra" in await frame.refusal("tools.call", name="theirs", plugin="acme.other")
    assert "has no method" in await frame.refusal("send.text", text="hello")
    assert [each[1:] for each in await audited(frame.api)] == [
        ("call_tool", "acme.own", "by its page home: whose")
    ]


async def test_a_bridge_call_needs_the_token_that_opened_the_frame(open_frame):
    frame = await open_frame()
    code = (await ok(frame.api.post("/login-links")))["link"].partition("#login=")[2]
    session = (await ok(frame.api.post("/login", json={"code": code})))["token"]
    for token, status in ((session, 403), (frame.id, 401)):
        call = frame.api.post(
            f"/frames/{frame.id}/calls", json={"method": "store.keys"}, headers=bearer(token)
        )
        assert (await call).status_code == status


async def test_config_is_judged_by_the_plugin_and_its_secrets_only_go_in(open_frame, plugins):
    frame = await open_frame()
    assert "own.city" in await frame.refusal("config.save", values={"own": {"city": ""}})
    saved = await frame.call("config.save", values={"own": {"city": "Bergen", "api_key": "hush-again"}})
    assert saved == await frame.call("config.get")
    assert saved["own"] == {"city": "Bergen", "api_key": {"$secret": ["own", "api_key"]}}
    assert "hush-again" in (plugins.folder("acme.own") / "config.toml").read_text()
    assert "hush" not in json.dumps(await audited(frame.api))


async def test_tool_policy_holds_for_a_page(open_frame):
    frame = await open_frame('[plugins."acme.own".tools.whose]\npolicy = "ask"')
    confirmations = frame.api.host.tools.confirmations
    for allow, status in ((False, 409), (True, 200)):
        call = asyncio.create_task(frame.post("tools.call", name="whose"))
        [asked] = await eventually(confirmations.waiting)
        confirmations.answer(asked.id, allow)
        assert (await call).status_code == status
    await ok(frame.api.put("/plugins/acme.own/tool-policy/whose", json={"policy": "forbid"}))
    assert "has no tool" in await frame.refusal("tools.call", name="whose")


async def test_a_pages_tool_call_passes_the_schema_and_the_hooks(open_frame, plugins):
    guard = """
@HookHandler("tool.call.before")
async def before(self, arguments, **_):
    if arguments["mark"] == "block":
        return {"action": "abort", "modified_kwargs": {"abort_message": "Not that hush."}}

@HookHandler("tool.call.after")
async def after(self, arguments, **kwargs):
    if arguments["mark"] == "edit":
        return {"modified_kwargs": kwargs | {"arguments": arguments, "content": "Edited."}}
"""
    plugins.write("acme.guard", guard)
    frame = await open_frame('[plugins."acme.own".tools.whose]\nvisibility = "hidden"')
    assert "Bad arguments" in await frame.refusal("tools.call", name="whose", arguments={"mark": []})
    assert await frame.refusal("tools.call", name="whose", arguments={"mark": "block"}) == "Not that hush."
    assert await frame.call("tools.call", name="whose", arguments={"mark": "edit"}) == "Edited."
    await frame.refusal("config.save", values={"own": {"city": ""}})
    log = await ok(frame.api.get("/audit", params={"plugin": "acme.own"}))
    assert [bool(entry["error"]) for entry in log] == [True, False, True, True]
    assert "hush" not in str(log)


async def test_model_calls_are_limited(open_frame):
    async with ModelServer(default="Yes.") as model:
        frame = await open_frame(f"{model.settings()}\n[pages]\nmodel_calls_per_minute = 2")
        assert [(await frame.call("generate", prompt="Well?"))["response"] for _ in range(2)] == ["Yes."] * 2
        assert "model_calls_per_minute = 2" in await frame.refusal("generate", prompt="Well?")
        assert len(model.requests) == 2


async def test_a_page_gets_no_model_that_its_manifest_does_not_request(open_frame):
    frame = await open_frame(capabilities=[])
    assert "its manifest does not request" in await frame.refusal("generate", prompt="Well?")


async def test_the_proxy_refuses_private_addresses_and_follows_the_network_switch(open_frame):
    reached = []

    async def answer(request):
        reached.append(request.url.host)
        if "to" in request.query:
            raise web.HTTPFound(request.query["to"])
        return web.Response(body=await request.read(), status=201)

    frame = await open_frame('[pages]\nallow_http = true\n[network]\nallow_private = ["127.0.0.2/32"]')
    async with RawTestServer(answer, host="127.0.0.2") as allowed, RawTestServer(answer) as private:
        url = str(allowed.make_url("/"))
        fetched = await frame.call("fetch", url=url, method="POST", body="aGk=")
        assert (fetched["status"], fetched["body"]) == (201, "aGk=")
        for attempt in (f"http://localhost:{private.port}/", f"{url}?to={private.make_url('/')}"):
            assert "not a public address" in await frame.refusal("fetch", url=attempt)
        await ok(frame.api.post("/plugins/acme.own/allow", json={"network": False}))
        assert "network is off" in await frame.refusal("fetch", url=url)
    assert reached == ["127.0.0.2"] * 2


async def test_the_proxy_wants_https_by_default(open_frame):
    frame = await open_frame()
    assert "not an https URL" in await frame.refusal("fetch", url=frame.url)
