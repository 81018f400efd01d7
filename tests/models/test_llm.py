import asyncio
import json
import subprocess
import sys
import tomllib
from datetime import datetime

import anyio
import pytest

from kit import eventually, log_text
from model_server import ModelServer, embedding, tool_call
from plugbay_host import CallFailed
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.models.allowance import Allowance, LimitReached
from plugbay_host.models.items import from_prompt
from plugbay_host.models.validation import validate_items
from plugbay_host.settings import load_settings
from plugbay_host.settings.models import TASKS, LlmSettings
from plugbay_host.store.database import Database
from plugbay_host.store.usage import Usage

KEY = "sk-very-secret"
TWO_MODELS = '[llm.tasks.utils]\nmodels = ["first", "second"]'


async def test_one_model_serves_every_call(start, plugins, server, ask):
    plugins.settings(server.settings())
    host = await start()
    assert await ask(host, "llm.get_available_models()") == sorted(TASKS)

    server.reply("<think>hm</think> 你好")
    assert await ask(host, "llm.generate('hi', 'replyer', 0, 7)") == {
        "success": True,
        "response": "你好",
        "reasoning": "hm",
        "model_name": "mock",
        "model": "mock",
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "total_tokens": 15,
        "prompt_cache_hit_tokens": 0,
        "prompt_cache_miss_tokens": 10,
    }
    sent = server.requests[0]
    assert (sent["messages"], sent["temperature"], sent["max_tokens"]) == (
        [{"role": "user", "content": "hi"}],
        0,
        7,
    )
    assert "Authorization" not in sent["headers"]

    server.reply("a cat")
    await ask(host, "llm.generate([{'role': 'user', 'content': ['what?', ('jpg', 'AAAA')]}], 'vlm')")
    assert (
        server.requests[1]["messages"][0]["content"][1]["image_url"]["url"] == "data:image/jpeg;base64,AAAA"
    )

    assert (await ask(host, "llm.embed('a cat')"))["embedding"] == embedding("a cat")
    many = await ask(host, "llm.embed(texts=[str(n) for n in range(70)])")
    assert [each["embedding"] for each in many["results"]] == [embedding(str(n)) for n in range(70)]

    heard = await ask(host, "llm.transcribe_audio(b'RIFF1234')")
    assert heard == {"success": True, "text": "heard", "content": "heard"}
    assert (server.requests[-1]["file"], server.requests[-1]["model"]) == (("audio.wav", b"RIFF1234"), "mock")

    sent_so_far = len(server.requests)
    for call, cause in {
        "generate(' ')": "empty",
        "generate('x', task_name='nope')": "no task 'nope'",
        "generate('x', 'nope')": "no model 'nope'",
        "generate('x', 'a', model_name='b')": "differ",
        "generate([{'role': 'robot'}])": "message 0",
        "generate_with_tools('x', [{}])": "needs a `name`",
        "embed()": "either",
        "embed(texts=['a', ' '])": "blank",
        "transcribe_audio('not base64!')": "base64",
    }.items():
        assert cause in (await ask(host, f"llm.{call}"))["error"]
    assert len(server.requests) == sent_so_far


async def test_tool_calls_come_back_even_when_malformed(start, plugins, server, ask):
    plugins.settings(server.settings())
    host = await start()
    server.reply(calls=[tool_call("f", {"a": 1}), tool_call("f", '{"a": ')])
    good, bad = (await ask(host, "llm.generate_with_tools('hi', [{'name': 'f'}])"))["tool_calls"]
    assert good == {"id": "call_0", "function": {"name": "f", "arguments": {"a": 1}}}
    assert (bad["function"]["arguments"], bad["raw_arguments"]) == ({}, '{"a": ')
    assert "not a JSON object" in bad["error"] and bad["id"] != good["id"]

    history = from_prompt(
        [
            {"role": "assistant", "tool_calls": [good]},
            {"role": "tool", "tool_call_id": "call_0", "content": "2"},
        ]
    )
    server.reply(calls=[tool_call("f", "")])
    again = await host.models.generate(history, task="planner", charged_to="agent")
    assert server.requests[1]["messages"][0]["tool_calls"] == [tool_call("f", {"a": 1})]
    assert again.tool_calls[0].id != "call_0" and again.tool_calls[0].error is None


async def test_retries_then_the_next_model(start, plugins, server):
    plugins.settings(server.settings(TWO_MODELS))
    models = (await start()).models

    async def tried():
        del server.requests[:]
        server.reply("ok")
        completion = await models.generate(from_prompt("hi"), task="utils", charged_to="test")
        assert completion.model_name == server.requests[-1]["model"]
        return [request["model"] for request in server.requests]

    server.rate_limit(times=2)
    assert await tried() == ["first"] * 3
    server.fail(503, times=3)
    assert await tried() == ["first"] * 3 + ["second"]
    server.raw('{"error": {"code": "insufficient_quota"}}', status=429)
    assert await tried() == ["first", "second"]
    server.fail(429, headers={"Retry-After": "3600"})
    assert await tried() == ["first", "second"]
    for status in (400, 401, 404):
        server.fail(status)
        assert await tried() == ["first", "second"]
    for body in ("{oops", '{"choices": []}', '{"choices": [{"message": {"tool_calls": [7]}}]}'):
        server.raw(body)
        assert await tried() == ["first", "second"]
    server.raw("<html>", content_type="text/html")
    assert await tried() == ["first", "second"]

    async def rewrite(items, model):
        return from_prompt(f"for {model}") if model == "first" else None

    server.fail(400).reply("ok")
    await models.generate(from_prompt("hi"), task="utils", charged_to="test", before_attempt=rewrite)
    assert [request["messages"][0]["content"] for request in server.requests[-2:]] == ["for first", "hi"]


async def test_a_hung_model_gives_way_to_another_provider(start, plugins, server):
    async with ModelServer(default="ok") as other:
        plugins.settings(
            server.settings(
                f"""{TWO_MODELS}
                temperature = 0.5
                [llm.providers.other]
                base_url = "{other.url}"
                [llm.models.second]
                provider = "other"
                id = "vendor/second"
                extra_params = {{top_k = 3}}
                """,
                timeout=0.2,
                api_key=KEY,
            )
        )
        server.hang()
        completion = await (await start()).models.generate(from_prompt("hi"), task="utils", charged_to="test")
        sent = other.requests[0]
    assert (completion.text, completion.model_name) == ("ok", "second")
    assert (sent["model"], sent["top_k"], sent["temperature"]) == ("vendor/second", 3, 0.5)
    assert "Authorization" not in sent["headers"]
    assert validate_items(completion.items) == completion.items


async def test_the_key_goes_to_its_endpoint_only(start, plugins, server, ask, monkeypatch, capfd):
    async with ModelServer(default="wrong") as other:
        for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "foreign")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: foreign\nAuthorization: Bearer foreign")
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        plugins.settings(server.settings(api_key_env="MY_KEY"))
        host = await start()
        assert "MY_KEY is not set" in (await ask(host, "llm.generate('hi')"))["error"]

        monkeypatch.setenv("MY_KEY", f"{KEY}\n")
        server.fail(400, f"No such key: {KEY}").fail(401, f"Incorrect key {KEY[:9]}***")
        server.fail(307, headers={"Location": f"{other.url}/chat/completions"})
        answers = [await ask(host, "llm.generate('hi')") for _ in range(3)]
        assert other.requests == []
    assert [(answer["success"], answer["response"]) for answer in answers] == [(False, "")] * 3
    assert "No such key: [API key]" in answers[0]["error"]
    assert server.requests[0]["headers"]["Authorization"] == f"Bearer {KEY}"
    assert "foreign" not in str(list(server.requests[0]["headers"].values()))
    assert KEY[:9] not in json.dumps(answers) + log_text(host, "t.user") + "".join(capfd.readouterr())


async def test_a_proxy_that_cannot_be_used_is_named(start, plugins, server, ask, monkeypatch):
    plugins.settings(server.settings(base_url=server.url.replace("127.0.0.1", "127.0.0.2")))
    host = await start()
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "localhost")
    assert "the proxy in ALL_PROXY" in (await ask(host, "llm.generate('hi')"))["error"]


async def test_a_callers_deadline_ends_its_batches(start, plugins, server):
    plugins.settings(server.settings())
    models, server.scripted_embeddings = (await start()).models, True
    server.hang().hang()

    async def expire(scope):
        await server.received(2)
        scope.deadline = anyio.current_time()

    with pytest.raises(TimeoutError), anyio.fail_after(30) as scope:
        expiring = asyncio.create_task(expire(scope))
        await models.embed(["text"] * 20, charged_to="test")
    await expiring


async def test_without_a_model_the_error_holds_a_working_example(start, ask):
    host = await start()
    assert await ask(host, "llm.get_available_models()") == []
    advice, _, example = (await ask(host, "llm.generate('hi')"))["error"].partition("\n")
    assert "Add this to plugbay.toml" in advice
    assert LlmSettings(**tomllib.loads(example)["llm"]).models_for("planner") == ["the-model-name"]


async def test_a_server_without_a_chosen_model_asks_for_one(start, plugins, server, ask):
    plugins.settings(server.settings("[llm.models.small]", model=""))
    assert 'Add model = "small" under [llm]' in (await ask(await start(), "llm.generate('hi')"))["error"]


async def test_the_nearest_setting_wins(start, plugins, server):
    more = "tasks.utils.max_tokens = 9"
    plugins.settings(server.settings(more, temperature=0.5, max_tokens=99, api_key=f"Bearer {KEY}"))
    server.reply("ok")
    await (await start()).models.generate(from_prompt("hi"), task="utils", charged_to="test")
    sent = server.requests[0]
    assert (sent["temperature"], sent["max_tokens"]) == (0.5, 9)
    assert sent["headers"]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('model = "m"', "Add base_url"),
        ('base_url = "localhost:80"', "llm.base_url: .*http or https"),
        (f'base_url = "http://me:{KEY}@localhost"', "no password"),
        (f'api_key_env = "{KEY}"', "A key goes in api_key"),
        (f'client_type = "x"\napi_key = "{KEY}"', "add plugin ="),
        ('api_key = "${LLM_KEY}"', "api_key_env ="),
        ("[llm.models.gpt-4.1]", r'in quotes: \[llm.models."gpt-4.1"\]'),
        ("[llm.plugin_limits.acme.diary]", r'plugin_limits."acme.diary"'),
        ("models.m.extra_param = {}", "Did you mean 'extra_params'"),
        ("tasks.planer = {}", "Did you mean 'planner'"),
        ('models.m.provider = "p"', r"Add \[llm.providers.p\]"),
    ],
)
def test_bad_settings_say_what_to_change(tmp_path, text, cause):
    Home(tmp_path).settings_file.write_text(f"[llm]\n{text}")
    with pytest.raises(PlugbayError, match=cause) as raised:
        load_settings(Home(tmp_path))
    assert KEY not in str(raised.value)


def test_the_client_library_is_not_imported_at_start():
    code = "import sys, plugbay_host.host; print('openai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("limit", ["requests_per_minute = 2", "requests_per_day = 2"])
async def test_limits_hold_in_a_burst_and_after_a_restart(start, plugins, server, ask, limit):
    server.default = "ok"
    plugins.settings(server.settings(f'[llm.plugin_limits."t.user"]\n{limit}'))
    host = await start()
    answers = await asyncio.gather(*(ask(host, "llm.generate('hi')") for _ in range(5)))
    assert sum(answer["success"] for answer in answers) == len(server.requests) == 2
    await host.__aexit__()

    host = await start()
    assert limit in (await ask(host, "llm.generate('hi')"))["error"]
    assert (await host.models.generate(from_prompt("hi"), task="utils", charged_to="agent")).text == "ok"


async def test_an_allowance_renews(tmp_path):
    now = datetime(2030, 1, 1, 23, 0).timestamp()
    settings = LlmSettings(limits={"requests_per_minute": 1, "tokens_per_day": 20})
    async with Database(tmp_path / "db") as database:
        allowance = Allowance(settings, Usage(database), lambda: now)

        def spend(payer="plugin.a.b"):
            with allowance.request(payer):
                allowance.spend(payer, 10, 0)

        spend()
        spend("plugin.c.d")
        now += 59
        with pytest.raises(LimitReached, match="in 1 s"):
            spend()
        now += 1
        spend()
        now += 60
        with pytest.raises(LimitReached, match="tokens_per_day = 20"):
            spend()
        now += 3600
        spend()


async def test_stacked_timeouts(start, plugins, server):
    """The model is slower than the default for capabilities. Only the tool's own limit may end the call."""
    plugins.settings("runtime.capability_timeout = 0.05\n" + server.settings())
    plugins.write(
        "t.slow",
        """
        @Tool("patient", timeout_ms=30_000)
        async def patient(self):
            return (await self.ctx.llm.generate("hi"))["response"]

        @Tool("hasty", timeout_ms=200)
        async def hasty(self):
            return await self.patient()

        async def on_load(self):
            self.task = asyncio.create_task(self.outside_any_handler())

        async def outside_any_handler(self):
            (self.ctx.paths.data_dir / await self.patient()).touch()
        """,
    )
    server.reply("first", delay=0.3).reply("second", delay=0.3).hang()
    host = await start()
    await eventually((plugins.data("t.slow") / "first").exists)
    assert await host.call_tool("t.slow", "patient") == "second"
    with pytest.raises(CallFailed, match=r"E_TIMEOUT.*t\.slow\.hasty.*limit of 0\.2 s"):
        await host.call_tool("t.slow", "hasty")
