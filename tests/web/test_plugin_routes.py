import asyncio
import json

import httpx
import pytest

from kit import log_text
from plugbay_host import ReloadFailed
from web.held import held
from web.served import audited, bearer, ok, served

WEB = "from maibot_sdk.web import *"

ROUTES = """
@Route("/echo/{name}/{rest:path}", ["GET", "POST"])
async def echo(self, request, name):
    return {"name": name, "request": request}

@Route("/echo/own/exact")
def exact(self):
    '''The more exact path wins.'''
    return "exact"

@Route("/json", "PUT")
async def takes_json(self, request):
    request.json()

@Route("/answer", "POST")
async def answer(self, request):
    return Response(**request.json())

@Route("/huge")
async def huge(self):
    return bytes(17 << 20)

@Route("/hook", "POST", public=True)
async def hook(self, request):
    return {"size": 1 // len(request.body), "operator": request.is_operator, "headers": request.headers}
"""


@pytest.fixture
async def api(plugins, start):
    plugins.write("acme.web", ROUTES, top=WEB)
    async with held(await start()) as client:
        yield client


def at(path):
    return f"/plugins/acme.web/routes{path}"


async def test_a_handler_gets_the_request_without_credentials(api):
    headers = {"Cookie": "a=secret", "Proxy-Authorization": "secret", "Referer": "secret", "X-Mine": "1"}
    seen = await ok(api.post(at("/echo/世界/a/b?q=1"), content=b"hi", headers=headers))

    assert "secret" not in json.dumps(seen) and "authorization" not in seen["request"]["headers"]
    assert seen["request"].pop("headers")["x-mine"] == "1"
    assert seen == {
        "name": "世界",
        "request": {
            "method": "POST",
            "path": "/echo/世界/a/b",
            "params": {"name": "世界", "rest": "a/b"},
            "query": {"q": "1"},
            "body": "aGk=",
            "is_operator": True,
        },
    }
    assert [each[1:] for each in await audited(api)] == [("call_route", "acme.web", "POST /echo/世界/a/b")]


async def test_requests_find_their_route_or_are_told_why_not(api):
    assert (await api.get(at("/echo/own/exact"))).text == "exact"
    assert (await api.head(at("/echo/own/exact"))).headers["content-length"] == "5"
    assert (await api.put(at("/json"), json={})).status_code == 204
    assert (await api.put(at("/json"), content=b"{")).status_code == 400
    assert (await api.get(at("/json"))).headers["allow"] == "PUT"
    for missing in ("/", "/echo/a", "/echo//b", "/echo/a/%2e%2e/b"):
        assert (await api.get(at(missing))).status_code == 404
    await ok(api.put("/plugins/acme.web/components/ROUTE/takes_json", json={"enabled": False}))
    assert (await api.put(at("/json"), json={})).status_code == 404


async def test_an_answer_has_no_power_over_the_console(api):
    async def answer(**response):
        return await api.post(at("/answer"), json=response)

    unwanted = ["Set-Cookie", "Content-Security-Policy", "Clear-Site-Data", "Refresh", "Content-Length"]
    headers = {"Content-Type": "text/html", "ETag": '"1"', **dict.fromkeys(unwanted, "2")}
    page = await answer(body="<script></script>", headers=headers)
    assert (page.text, page.headers["etag"]) == ("<script></script>", '"1"')
    assert "2" not in page.headers.values()
    assert page.headers["content-security-policy"] == "default-src 'none'; frame-ancestors 'none'; sandbox"
    script = await answer(body="1", headers={"Content-Type": "text/plain, text/JavaScript"})
    assert script.headers["content-type"] == "text/plain; charset=utf-8"
    assert script.headers["x-content-type-options"] == "nosniff"

    for refused in (
        await answer(headers={"ETag": "1\r\nSet-Cookie: a=b"}),
        await answer(status=307, headers={"Location": "/api/v1/plugins/acme.web/disable"}),
        await answer(status=101),
        await api.get(at("/huge")),
    ):
        assert refused.status_code == 502
        assert refused.json()["error"]["message"] in log_text(api.host, "acme.web")


async def test_only_a_public_route_answers_a_stranger_and_the_operator_sees_which(api):
    named = (await ok(api.post("/tokens", json={"name": "agent", "scope": "mcp"})))["token"]
    async with httpx.AsyncClient(base_url=api.base_url, trust_env=False) as stranger:
        answer = await ok(stranger.post(at("/hook"), content=b"x", headers=bearer(named)))
        assert answer["operator"] is False and named not in json.dumps(answer)
        closed = [at("/echo/a/b"), at("/hook"), at("/none"), "/plugins/none/routes/hook"]
        refusals = [await stranger.get(path, headers=bearer(named)) for path in closed]
        assert {(each.status_code, each.text) for each in refusals} == {(401, refusals[0].text)}
        failed = await stranger.post(at("/hook"))
        assert failed.status_code == 502 and "Zero" not in failed.text
        assert "ZeroDivisionError" in (await api.post(at("/hook"))).text
        assert (await stranger.post(at("/hook"), content=bytes(2**20 + 1))).status_code == 413
        assert (await stranger.post(at("/hook"), headers={"Origin": "null"})).status_code == 403

    assert (
        "Its route POST /hook is public: it answers without a login."
        in api.host.status()["acme.web"].warnings
    )
    rows = {row["name"]: row for row in await ok(api.get("/plugins/acme.web/components"))}
    assert rows["hook"]["trigger"] == "POST /hook (public)"
    assert rows["exact"]["description"] == "The more exact path wins."


async def test_a_request_in_flight_ends_on_its_generation_and_a_swap_can_close_a_route(
    plugins, start, turnstile
):
    def write(version, public):
        body = f"""
        @Route("/version", public={public})
        async def version(self):
            await self.ctx.knowledge.search("{version}")
            return "{version}"
        """
        plugins.write("acme.web", body, swap="overlap")

    write("old", public=True)
    host = await start()
    async with served(host) as api:
        first = asyncio.create_task(api.get(at("/version"), headers=bearer("wrong")))
        await turnstile.reached("old")
        write("new", public=False)
        await host.reload("acme.web")
        turnstile.open("new")
        assert (await api.get(at("/version"))).text == "new"
        assert (await api.get(at("/version"), headers=bearer("wrong"))).status_code == 401
        turnstile.open("old")
        assert (await first).text == "old"


async def test_a_bad_declaration_fails_the_swap_with_its_reason(api, plugins):
    for declared, reason in [
        ('@Route("x")\ndef a(self): pass', "route 'a': path"),
        ('@Route("/x", "FETCH")\ndef a(self): pass', "route 'a': methods"),
        ('@Route("/{a:path}/b")\ndef a(self): pass', "no route's path"),
        ('@Route("/{a}")\ndef a(self): pass\n@Route("/{b}")\ndef b(self): pass', "'a' and 'b' both answer"),
        ('home = Page("Home", "../config.html")', "page 'home': entry"),
        ('home = Page("Home", "plugin.py")', "page 'home': entry"),
    ]:
        plugins.write("acme.web", declared)
        with pytest.raises(ReloadFailed, match=reason):
            await api.host.reload("acme.web")
    assert (await api.get(at("/echo/own/exact"))).text == "exact"
