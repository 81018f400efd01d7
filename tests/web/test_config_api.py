import asyncio
import tomllib

import pytest

from kit import eventually, log_text
from plugbay_host.plugins.config_file import ConfigFile
from plugbay_host.plugins.config_secrets import Secrets
from plugbay_host.plugins.kinds.base import is_shipped
from web.served import audited, ok, served

MODELS = """
from pydantic import field_validator

class Server(PluginConfigBase):
    host: str = ""
    phrase: str = Field(default="", json_schema_extra={"input_type": "password"})

class Main(PluginConfigBase):
    port: int = Field(default=80, ge=1)
    ratio: float = 1.0
    api_key: str = ""
    servers: list[Server] = []

    @field_validator("api_key")
    @classmethod
    def check(cls, key):
        if key.startswith("bad"):
            raise ValueError(f"{key} is no key")
        return key

class Head(PluginConfigBase):
    config_version: str = "1"

class Config(PluginConfigBase):
    plugin: Head = Head()
    main: Main = Main()
"""
BODY = """
config_model = Config

@Tool("port")
async def port(self, **_): return self.config.main.port
"""
FILE = """\
[plugin]
config_version = "1"

[main]
# Where it listens
port = 8080
ratio = 1.0
api_key = "hush-key"
servers = [{host = "a", phrase = "hush-a"}, {host = "b", phrase = "hush-b"}]
"""
URL = "/plugins/t.conf/config"


@pytest.fixture
def file(plugins):
    return plugins.write("t.conf", BODY, top=MODELS, files={"config.toml": FILE}) / "config.toml"


async def test_a_change_takes_effect_and_secrets_only_go_in(start, file):
    host = await start()
    async with served(host) as api:
        read = await api.get(URL)
        view = read.json()
        assert view["form"]["sections"]["main"]["fields"]["api_key"]["secret"]
        main = view["values"]["main"]
        assert main["api_key"] == {"$secret": ["main", "api_key"]}
        main |= {"port": 81, "ratio": 1, "api_key": "hush-new", "servers": main["servers"][1:]}
        change = {"values": {"main": main}, "revision": view["revision"]}
        await ok(api.post(f"{URL}/check", json=change))
        assert file.read_text() == FILE
        saved = await api.patch(URL, json=change)
        assert await host.call_tool("t.conf", "port") == 81
        assert "# Where it listens\nport = 81\nratio = 1.0\n" in file.read_text()
        assert tomllib.loads(file.read_text())["main"]["servers"] == [{"host": "b", "phrase": "hush-b"}]
        assert {path.stat().st_mode & 0o777 for path in file.parent.glob("config.toml*")} == {0o600}
        assert (await api.patch(URL, json=change)).status_code == 409
        assert (await audited(api))[0][3] == "main.port, main.ratio, main.api_key, main.servers"
        assert "hush" not in read.text + saved.text + (await api.get("/audit")).text + log_text(
            host, "t.conf"
        )


async def test_a_refused_change_names_its_fields_and_saves_nothing(start, file):
    host = await start()
    async with served(host) as api:
        refused = await api.patch(URL, json={"values": {"main": {"port": 0, "api_key": "bad-hush"}}})
        fields = refused.json()["error"]["details"]["fields"]
        assert (refused.status_code, [f["path"] for f in fields]) == (
            422,
            [["main", "port"], ["main", "api_key"]],
        )
        moved = {"servers": [{"host": {"$secret": ["main", "api_key"]}}]}
        assert (await api.patch(URL, json={"values": {"main": moved}})).status_code == 422
        assert file.read_text() == FILE
        assert await host.call_tool("t.conf", "port") == 8080
        assert "hush" not in refused.text + (await api.get("/audit")).text + log_text(host, "t.conf")


async def test_a_failed_or_disabled_plugin_can_be_configured(start, file):
    file.write_text(FILE.replace("8080", "0"))
    host = await start()
    async with served(host) as api:
        assert host.status()["t.conf"].state == "failed"
        await ok(api.patch(URL, json={"values": {"main": {"port": 82}}}))
        assert await host.call_tool("t.conf", "port") == 82
        await host.disable("t.conf")
        file.with_name("plugin.py").write_text("broken(")
        view = await ok(api.patch(URL, json={"values": {"main": {"port": None}}}))
        assert "port" in view["form"]["sections"]["main"]["fields"].keys() - view["values"]["main"].keys()
        assert host.status()["t.conf"].state == "disabled"


async def test_without_the_plugins_word_all_text_is_secret(start, file):
    file.with_name("plugin.py").write_text("broken(")
    async with served(await start()) as api:
        view = await ok(api.get(URL))
        assert "hush" not in str(view)
        assert "plugin.py" in view["error"]
        assert (await api.patch(URL, json={"values": {}})).status_code == 409


def test_secrets_are_known_by_name():
    secret = {
        "apiKey": "x",
        "bot_token": "x",
        "SESSDATA": "x",
        "密码": "x",
        "password": 1234,
        "api_keys": ["x"],
    }
    secret |= {"headers": {"Authorization": "x"}, "tokens": {"github": "x"}, "proxy": "http://me:pw@host"}
    plain = {"max_tokens": 9, "keywords": ["x"], "tokenizer": "x", "use_cookie": True, "auth": {"user": "x"}}
    assert {path[0] for path in Secrets({}).within(secret | plain)} == set(secret)


@pytest.mark.parametrize(
    ("value", "is_secret"),
    [
        ("redis://host/0?password=x", True),
        ("https://host/?a=1&api-key=x", True),
        ("https://ghp_0123456789abcdefghij@host/repository", True),
        ("host=db password=x", True),
        ("https://host/hooks/AAH3kq9ZxT0bWm7Lp2Vd", True),
        ("https://host/v1beta/models/gemini-flash-preview-0520", False),
        ("ssh://git@host/repository", False),
        ("https://host/?keyword=x", False),
    ],
)
def test_secrets_are_known_by_value(value, is_secret):
    assert Secrets({}).covers(("address",), value) is is_secret


async def test_a_removed_secret_is_private_in_the_backup_and_floats_stay_floats(start, plugins):
    folder = plugins.write("t.conf", files={"config.toml": 'token = "hush"\nweights = [1.0]\n'})
    async with served(await start()) as api:
        await ok(api.patch(URL, json={"values": {"token": None, "weights": [1, 2]}}))
    assert (folder / "config.toml").read_text() == "weights = [1.0, 2.0]\n"
    assert (folder / "config.toml.bak").stat().st_mode & 0o777 == 0o600


def test_a_config_that_was_set_aside_is_not_code(tmp_path):
    (tmp_path / "config.toml").write_text("token = hush")
    ConfigFile(tmp_path).set_aside()
    assert [is_shipped(path.name) for path in tmp_path.iterdir()] == [False]


async def test_a_plugin_that_is_slow_to_judge_holds_up_no_other_ones_change(start, plugins, file):
    wait = 'Path("judging").touch()\n            while not Path("go").exists(): time.sleep(0.01)'
    slow = MODELS.replace('raise ValueError(f"{key} is no key")', wait)
    plugins.write("t.slow", BODY, top=slow, files={"config.toml": FILE})
    editor = (await start()).operations.config
    judged = asyncio.create_task(editor.change("t.slow", {"main": {"api_key": "bad"}}))
    await eventually((plugins.data("t.slow") / "judging").exists)
    assert (await editor.change("t.conf", {"main": {"port": 81}})).values["main"]["port"] == 81
    assert not judged.done()
    (plugins.data("t.slow") / "go").touch()
    await judged


async def test_a_secret_that_the_plugin_quotes_is_blanked(start, plugins):
    loud = """
@Command("fail", pattern="^/fail")
async def fail(self, **_):
    self.ctx.logger.warning("Using %s", self.config.main.api_key)
    raise ValueError(f"401 for ?key={self.config.main.api_key}")
"""
    on_load = "async def on_load(self): await self.fail()"
    plugins.write("t.conf", BODY + loud, top=MODELS, files={"config.toml": FILE})
    plugins.write("t.early", BODY + loud + on_load, top=MODELS, files={"config.toml": FILE})
    host = await start()
    async with served(host) as api:
        await ok(api.patch(URL, json={"values": {"main": {"api_key": "hush-changed"}}}))
        said = await ok(api.post("/chat/messages", json={"text": "/fail"}))
        shown = [str(said), log_text(host, "t.conf"), log_text(host, "t.early")]
        for route in ("/overview", "/plugins/t.early/timeline", f"/traces/{said['trace']}"):
            shown.append((await api.get(route)).text)
    for text in shown:
        assert "?key=***" in text and "hush" not in text
