import json

import httpx

from command_line import plugbay, running, write_plugin
from plugbay_host.web import credentials
from web.served import audited, bearer, ok, served


async def test_a_link_logs_in_once_and_the_session_ends_with_logging_out(start):
    async with served(await start()) as api:
        code = (await ok(api.post("/login-links")))["link"].removeprefix(f"{api.root}/#login=")
        del api.headers["Authorization"]
        assert (await api.get("/plugins", headers=bearer(code))).status_code == 401
        response = await api.post("/login", json={"code": code})
        assert "set-cookie" not in response.headers
        assert (await api.post("/login", json={"code": code})).status_code == 401
        api.headers.update(bearer(response.json()["token"]))
        assert await audited(api) == [("api", "make_login_link", None, ""), ("console", "log_in", None, "")]
        assert (await api.post("/login-links")).status_code == 403
        await ok(api.delete("/session"))
        assert (await api.get("/plugins")).status_code == 401


async def test_a_link_expires(start, monkeypatch):
    monkeypatch.setattr(credentials, "LOGIN_SECONDS", 0)
    async with served(await start()) as api:
        code = (await ok(api.post("/login-links")))["link"].partition("=")[2]
        assert (await api.post("/login", json={"code": code})).status_code == 401


async def test_only_the_consoles_own_origin_is_served(start):
    async with served(await start()) as api:
        own = await api.get("/plugins", headers={"Origin": api.root, "Sec-Fetch-Site": "same-origin"})
        assert (own.status_code, own.headers["X-Content-Type-Options"]) == (200, "nosniff")
        others = [{"Origin": each} for each in ("null", "http://127.0.0.1:1", "https://example.test")]
        for headers in [*others, {"Sec-Fetch-Site": "same-site"}, {"Sec-Fetch-Site": "cross-site"}]:
            assert (await api.get("/plugins", headers=headers)).status_code == 403
            assert (await api.post("/login", json={"code": ""}, headers=headers)).status_code == 403
        del api.headers["Authorization"]
        assert await ok(api.get(f"{api.root}/healthz")) == {"status": "ok"}
        for path in ("/metrics", "/mcp", "/other"):
            assert (await api.get(api.root + path)).status_code == 401
        assert (await api.post("/login", json={"code": "x" * 5000})).status_code == 413


def test_only_a_named_token_outlasts_the_daemon(tmp_path):
    def status(daemon, path, token):
        return httpx.get(daemon.address["url"] + path, headers=bearer(token), trust_env=False).status_code

    write_plugin(tmp_path, "sample", "")
    with running(tmp_path) as daemon:
        first = daemon.address["token"]
        link = daemon.process.stdout.readline()
        assert link.startswith(f"Console: {daemon.address['url']}/#login=")
        assert first not in link
        token = daemon("token", "add", "scraper", "--scope", "metrics").stdout.strip()
        assert token not in (tmp_path / ".plugbay" / "tokens.json").read_text()
    with running(tmp_path) as daemon:
        assert status(daemon, "/metrics", first) == 401
        assert [status(daemon, path, token) for path in ("/metrics", "/mcp", "/api/v1/plugins")] == [
            200,
            403,
            403,
        ]
        daemon("token", "remove", "scraper")
        assert status(daemon, "/metrics", token) == 401
        assert "at most 10000" in daemon("logs", "sample", "-f", "-n", "20000", status=1).stderr
    plugbay(tmp_path, "uninstall", "sample")
    entries = json.loads(plugbay(tmp_path, "audit", "--json").stdout)
    assert [(each["via"], each["action"]) for each in entries] == [
        ("cli", "add_token"),
        ("cli", "remove_token"),
        ("cli", "uninstall"),
    ]
