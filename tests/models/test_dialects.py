"""What OpenAI, and the services that follow its API, document for their requests and answers."""

import json

import pytest
from aiohttp import web

from model_server import tool_call
from plugbay_host.models.items import from_prompt

THOUGHT_THROUGH = [
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "tool_calls": [tool_call("weather", {})], "reasoning_content": "look"},
    {"role": "tool", "tool_call_id": "call_0", "content": "rain"},
    {"role": "assistant", "content": "It rains.", "reasoning_content": "tell"},
    {"role": "user", "content": "And tomorrow?"},
]


@pytest.fixture
async def models(start, plugins, server):
    plugins.settings(server.settings("[llm.models.mock]\nprice_in = 1e6\nprice_out = 2e6"))
    return (await start()).models


async def test_a_transcription_is_charged_by_its_input_and_output_tokens(models, server):
    usage = {"type": "tokens", "input_tokens": 14, "output_tokens": 45, "total_tokens": 59}
    server.raw(json.dumps({"text": "heard", "usage": usage}))

    await models.transcribe(b"RIFF", charged_to="test")
    assert await models.usage._database.read("SELECT cost FROM model_usage") == [(14 + 2 * 45,)]


async def test_a_server_that_embeds_ten_texts_at_once_is_enough(models, server):
    async def embed(request):
        data = [{"index": index, "embedding": [int(text)]} for index, text in enumerate(request["input"])]
        return web.json_response({"data": data}, status=200 if len(data) <= 10 else 400)

    server.scripted_embeddings = True
    server.step(embed).step(embed)
    embedded = await models.embed([str(number) for number in range(20)], charged_to="test")
    assert embedded.vectors == [[number] for number in range(20)]


@pytest.mark.parametrize(("tools", "sent"), [([{"name": "weather"}], ["look", "tell"]), ([], ["look"])])
async def test_every_thought_goes_back_while_tools_are_offered(models, server, tools, sent):
    server.reply("Sun.")
    await models.generate(from_prompt(THOUGHT_THROUGH), task="utils", tools=tools, charged_to="test")

    thoughts = (message.get("reasoning_content") for message in server.requests[0]["messages"])
    assert list(filter(None, thoughts)) == sent


async def test_thoughts_may_come_as_parts_of_the_content(models, server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    server.reply([thinking, {"type": "text", "text": "Hello"}])

    completion = await models.generate(from_prompt("hi"), task="utils", charged_to="test")
    assert (completion.reasoning, completion.text) == ("hm", "Hello")
