"""An answer that was cut off, filtered or refused is no success."""

import json

import pytest

from model_server import tool_call
from plugbay_host.models.items import from_prompt
from plugbay_host.models.requests import ModelFailed

UNUSABLE = [
    ({}, "length", "token limit before it wrote an answer. Raise max_tokens"),
    ({"reasoning_content": "Let me"}, "length", "token limit before"),
    ({"content": "<think>Let me"}, "length", "token limit before"),
    ({"content": "\n"}, "model_length", "token limit before"),
    ({"tool_calls": [tool_call("erase", '{"only": "te')]}, "length", "token limit in a tool call"),
    ({"content": "Erasing.", "tool_calls": [tool_call("erase", "")]}, "length", "in a tool call"),
    ({}, "content_filter", "content filter"),
    ({"content": "To pick a lock,"}, "sensitive", "content filter"),
    ({"refusal": "I cannot help."}, "stop", "it refused: I cannot help"),
    ({"content": "It ra"}, "insufficient_system_resource", "broke off"),
]


def answer(server, streamed, message, end):
    if streamed:
        return server.stream(message, end=end)
    choice = {"message": message, "finish_reason": end}
    return server.raw(json.dumps({"choices": [choice], "usage": {"total_tokens": 15}}))


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_unusable_answer_fails_and_is_paid_for(start, plugins, server, streamed):
    plugins.settings(server.settings(f"models.mock.stream = {json.dumps(streamed)}"))
    models = (await start()).models
    for message, end, cause in UNUSABLE:
        answer(server, streamed, message, end)
        with pytest.raises(ModelFailed, match=cause):
            await models.generate(from_prompt("hi"), task="utils", charged_to="test")
    assert await models.usage._database.read("SELECT total_tokens FROM model_usage") == [(15,)] * len(
        UNUSABLE
    )

    answer(server, streamed, {}, "stop")
    assert (await models.generate(from_prompt("hi"), task="utils", charged_to="test")).text == ""


async def test_a_plugin_gets_the_next_models_answer_and_pays_for_both(start, plugins, server, ask):
    plugins.settings(server.settings('tasks.utils.models = ["a", "b"]\nlimits.tokens_per_day = 30'))
    host = await start()
    server.reply(end="length").reply("Once upon", end="length")

    result = await ask(host, "llm.generate('hi')")
    assert (result["model"], result["response"], result["truncated"]) == ("b", "Once upon", True)
    assert "tokens_per_day" in (await ask(host, "llm.generate('hi')"))["error"]


async def test_a_provider_plugin_may_say_how_its_answer_ended(start, plugins):
    plugins.write(
        "t.provider",
        """
        @LLMProvider("acme")
        async def serve(self, operation, request):
            return {request["message_list"][0]["content"]: [], "finish_reason": "length"}
        """,
        llm_providers=[{"client_type": "acme"}],
    )
    plugins.settings('[llm]\nclient_type = "acme"\nmodel = "m"')
    models = (await start()).models
    for form in ("content", "output_items"):
        with pytest.raises(ModelFailed, match="token limit"):
            await models.generate(from_prompt(form), task="utils", charged_to="test")
