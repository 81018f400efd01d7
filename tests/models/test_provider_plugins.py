import asyncio

import pytest

from kit import log_text
from plugbay_host import ReloadFailed
from plugbay_host.errors import PlugbayError
from plugbay_host.models.items import from_prompt

SETTINGS = '[llm]\nclient_type = "acme"\nplugin = "t.a"\napi_key = "sk-secret"\nmodel = "m"\n'
BODY = """
@LLMProvider({client_type!r})
async def serve(self, operation, request):
    self.last = request
    if operation != "response":
        return {{"embedding": [1.0, 2.0], "content": "heard", "usage": {{"prompt_tokens": 3}}}}
    said = request["message_list"][-1]["parts"][0]["text"]
    if said == "wait":
        await self.ctx.knowledge.search("serving")
    if said == "items":
        call = {{"call_id": "c", "func_name": "f", "args": '{{"a": 1}}'}}
        return {{"output_items": [{{"item_type": "FunctionCallItem", "tool_call": call}}]}}
    if said == "raise":
        raise ValueError("bad " + request["api_provider"]["api_key"])
    return None if said == "nothing" else {{"content": {reply!r}}}

@Tool("last")
async def last_request(self):
    return self.last
"""


def provider(plugins, plugin_id, reply="v1", client_type="acme", listed=None, **options):
    body = BODY.format(client_type=client_type, reply=reply)
    plugins.write(plugin_id, body, llm_providers=[{"client_type": listed or client_type}], **options)


def generate(host, prompt="hi"):
    return host.models.generate(from_prompt(prompt), task="utils", charged_to="test")


async def test_a_plugin_serves_with_both_request_forms(start, plugins):
    plugins.settings(SETTINGS + '[llm.providers.other]\nbase_url = "http://127.0.0.1"\napi_key = "sk-other"')
    provider(plugins, "t.a")
    host = await start()
    assert (await generate(host)).text == "v1"
    request = await host.call_tool("t.a", "last")
    assert request["context_items"][0]["parts"] == request["message_list"][0]["parts"]
    assert request["message_list"][0]["content"] == "hi"
    assert (request["api_provider"]["api_key"], request["model_info"]["model_identifier"]) == (
        "sk-secret",
        "m",
    )
    assert "sk-other" not in str(request)

    assert (await generate(host, "items")).tool_calls[0].arguments == {"a": 1}
    embedded = await host.models.embed(["a", "b"], charged_to="test")
    assert (embedded.vectors, embedded.tokens.total_tokens) == ([[1.0, 2.0]] * 2, 6)
    assert (await host.models.transcribe(b"x", charged_to="test")).text == "heard"
    with pytest.raises(PlugbayError, match=r"bad \[API key\]"):
        await generate(host, "raise")
    assert "Traceback" in log_text(host, "t.a") and "sk-secret" not in log_text(host, "t.a")
    with pytest.raises(PlugbayError, match="malformed"):
        await generate(host, "nothing")

    # Another plugin may take over the type, but not the key.
    await host.disable("t.a")
    provider(plugins, "t.b")
    await host.reload("t.b")
    with pytest.raises(PlugbayError, match=r"'t\.a' does not serve"):
        await generate(host)


@pytest.mark.parametrize("swap", ["overlap", "handover"])
async def test_no_request_fails_through_a_swap(start, plugins, turnstile, swap):
    plugins.settings(SETTINGS)
    provider(plugins, "t.a", swap=swap)
    host = await start()
    running = asyncio.create_task(generate(host, "wait"))
    await turnstile.reached("serving")
    provider(plugins, "t.a", "v2", swap=swap)
    reloading = asyncio.create_task(host.reload("t.a"))
    turnstile.open("serving")
    while not reloading.done():
        assert (await generate(host)).text in ("v1", "v2")
    await reloading
    assert ((await running).text, (await generate(host)).text) == ("v1", "v2")


async def test_two_claims_block_both_until_one_is_disabled(start, plugins):
    provider(plugins, "t.a")
    provider(plugins, "t.b")
    provider(plugins, "t.c", client_type="own")
    provider(plugins, "t.off", client_type="own", files={"config.toml": "[plugin]\nenabled = false"})
    host = await start()
    status = host.status()
    assert [each.state for each in status.values()] == ["failed", "failed", "serving", "disabled"]
    assert "t.b also claims" in status["t.a"].error and "t.a also claims" in status["t.b"].error
    await host.disable("t.b")
    assert (await host.reload("t.a")).state == "serving"


async def test_a_newcomer_cannot_unseat_a_running_provider(start, plugins):
    plugins.settings(SETTINGS)
    provider(plugins, "t.a")
    host = await start()
    provider(plugins, "t.b", "usurped")
    with pytest.raises(ReloadFailed, match=r"t\.a already serves"):
        await host.reload("t.b")
    provider(plugins, "t.a", "v2")
    await host.reload("t.a")
    assert (await generate(host)).text == "v2"


async def test_bad_declarations_fail_before_on_load(start, plugins):
    provider(plugins, "t.a", listed="other")
    provider(plugins, "t.b", client_type="openai")
    status = (await start()).status()
    assert "declare ['acme'], but `llm_providers` in _manifest.json lists ['other']" in status["t.a"].error
    assert "'openai' is the host's" in status["t.b"].error
