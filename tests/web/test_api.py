import json
import socket

import httpx
import pytest

from command_line import running, write_plugin

SAMPLE = """
@Tool("odd")
async def odd(self, **_):
    return {"bytes": b"\\xff\\xfe", b"key": float("nan"), "_sa": ["你好"]}

@Tool("log")
async def log(self, text, **_):
    self.ctx.logger.info(text)

@Tool("fail")
async def fail(self, **_):
    raise ValueError("no good")
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    home = tmp_path_factory.mktemp("api")
    write_plugin(home, "sample", SAMPLE)
    with running(home) as daemon:
        url, token = daemon.address["url"], daemon.address["token"]
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=f"{url}/api/v1", headers=headers, trust_env=False, timeout=30) as client:
            yield client


def failure(response):
    return response.status_code, response.json()["error"]["code"]


def test_status(api):
    plugins = api.get("/plugins").json()
    assert plugins["sample"]["state"] == "serving"
    sampled = {"memory_bytes": None, "cpu_percent": None}  # They may change between two requests.
    assert api.get("/plugins/sample").json() | sampled == plugins["sample"] | sampled


def test_every_route_needs_the_token(api):
    paths = api.get("/openapi.json").json()["paths"]
    routes = [(method, path.removeprefix("/api/v1")) for path, methods in paths.items() for method in methods]
    assert ("get", "/plugins") in routes
    routes.remove(("post", "/login"))
    token = api.headers["Authorization"].removeprefix("Bearer ")
    for method, path in [*routes, ("get", "/openapi.json"), ("get", "/nothing")]:
        for wrong in ("", "Bearer", f"Bearer {token}x", f"Basic {token}", "Bearer 密码".encode()):
            response = api.request(method, path, headers={"Authorization": wrong})
            assert failure(response) == (401, "E_UNAUTHORIZED")


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:8000", 200), ("example.test", 403), ("127.0.0.1.example.test", 403)]
)
def test_only_loopback_names_are_served(api, host, status):
    assert api.get("/plugins", headers={"Host": host}).status_code == status


def test_a_large_body_is_refused_before_it_is_sent(api):
    head = (
        "POST /api/v1/chat/messages HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: {api.headers['Authorization']}\r\nContent-Length: {2**40}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", api.base_url.port)) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert api.post("/chat/messages", content=iter([b"{}"])).status_code == 411


def test_results_beyond_json_are_converted(api):
    result = api.post("/plugins/sample/tools/odd").json()["result"]
    assert result == {"bytes": "//4=", "a2V5": None, "_sa": ["你好"]}


def test_a_tools_exception_comes_with_its_traceback(api):
    response = api.post("/plugins/sample/tools/fail")
    assert failure(response) == (502, "E_PLUGIN_ERROR")
    assert 'raise ValueError("no good")' in response.json()["error"]["details"]["traceback"]


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/plugins/nobody/reload", "", (404, "E_NOT_FOUND")),
        ("/plugins/sample/tools/nothing", "", (404, "E_UNAVAILABLE")),
        ("/nothing", "", (404, "E_NOT_FOUND")),
        ("/plugins", "", (405, "E_METHOD_NOT_ALLOWED")),
        ("/plugins/sample/tools/log", "[1]", (422, "E_BAD_PAYLOAD")),
        ("/plugins/sample/tools/log", '{"text": 99999999999999999999999}', (422, "E_BAD_PAYLOAD")),
        ("/chat/messages", "{", (422, "E_BAD_PAYLOAD")),
        ("/chat/messages", '{"text": "\\ud800"}', (422, "E_BAD_PAYLOAD")),
        pytest.param("/chat/messages", "[" * 100_000, (400, "E_BAD_PAYLOAD"), id="deep"),
    ],
)
def test_bad_requests_get_json_errors(api, path, body, expected):
    assert failure(api.post(path, content=body, headers={"Content-Type": "application/json"})) == expected


def test_the_log_stream_gives_each_entry_once(api):
    with api.stream("GET", "/plugins/sample/logs/stream") as response:
        api.post("/plugins/sample/tools/log", json={"text": "first"})
        assert any(json.loads(line)["event"] == "first" for line in response.iter_lines())
    assert api.get("/plugins/sample/logs?count=1").json()[0]["event"] == "first"

    with api.stream("GET", "/plugins/sample/logs/stream?count=1") as response:
        api.post("/plugins/sample/tools/log", json={"text": "second"})
        lines = response.iter_lines()
        assert [json.loads(next(lines))["event"] for _ in range(2)] == ["first", "second"]


def test_every_answer_has_a_schema(api):
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        for operation in methods.values():
            assert all(each["schema"] for each in operation["responses"]["200"]["content"].values()), path
