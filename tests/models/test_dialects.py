"""What OpenAI, and the services that follow its API, document for their requests and answers."""

import json
from functools import partial

import pytest
from aiohttp import web

from model_server import tool_call
from plugbay_host.models.items import from_prompt
from plugbay_host.models.openai_chat import read_streamed
from plugbay_host.models.requests import ModelFailed
from plugbay_host.models.tool_calls import ToolCall, read_call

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
        await server.received(2)  # The two batches are asked for together.
        return web.json_response({"data": data[::-1]}, status=200 if len(data) <= 10 else 400)

    server.scripted_embeddings = True
    server.step(embed).step(embed)
    embedded = await models.embed([str(number) for number in range(20)], charged_to="test")
    assert embedded.vectors == [[number] for number in range(20)]

    server.step(embed).fail(400, "Too long")
    with pytest.raises(ModelFailed, match="Too long"):
        await models.embed([str(number) for number in range(20)], charged_to="test")


@pytest.mark.parametrize(("tools", "sent"), [([{"name": "weather"}], ["look", "tell"]), ([], ["look"])])
async def test_every_thought_goes_back_while_tools_are_offered(models, server, tools, sent):
    server.reply("Sun.")
    await models.generate(from_prompt(THOUGHT_THROUGH), task="utils", tools=tools, charged_to="test")

    thoughts = (message.get("reasoning_content") for message in server.requests[0]["messages"])
    assert list(filter(None, thoughts)) == sent


async def test_thoughts_may_come_as_parts_of_the_content(models, server):
    server.reply([thinking("hm"), text_part("Hello")])

    completion = await models.generate(from_prompt("hi"), task="utils", charged_to="test")
    assert (completion.reasoning, completion.text) == ("hm", "Hello")


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


def text_part(text):
    return {"type": "text", "text": text}


async def test_a_stream_of_parts_is_read_as_the_whole_answer_is(start, plugins, server):
    plugins.settings(server.settings("models.mock.stream = true"))
    generate = partial((await start()).models.generate, from_prompt("hi"), task="utils", charged_to="test")
    whole = {"content": [thinking("hm, so"), text_part("png it is")]}
    server.raw(json.dumps({"choices": [{"message": whole}]}))
    expected = await generate()
    assert (expected.reasoning, expected.text) == ("hm, so", "png it is")

    for contents in [
        ["", [thinking("hm,")], [thinking(" so")], "png", " it is"],
        [[thinking("hm,")], [], None, [thinking(" so"), text_part("png")], [text_part(" it")], " is"],
        [[text_part("png")], [thinking("hm, so")], [" it is"]],
    ]:
        server.stream(*({"content": content} for content in contents))
        streamed = await generate()
        assert (streamed.reasoning, streamed.text) == (expected.reasoning, expected.text)
        assert [item.get("parts") for item in streamed.items] == [
            item.get("parts") for item in expected.items
        ]

    server.stream({"content": [{"type": "text", "text": 1}]})
    with pytest.raises(ModelFailed, match="malformed"):
        await generate()


async def test_thoughts_may_lack_their_opening_tag(models, server):
    about_tags = "It writes\n<think>\n</think>\nfirst."
    server.reply("hm\n</think>\n\nHello").reply(about_tags)

    for expected in [("hm", "Hello"), ("", about_tags)]:
        completion = await models.generate(from_prompt("hi"), task="utils", charged_to="test")
        assert (completion.reasoning, completion.text) == expected


async def test_thoughts_go_back_where_the_model_gave_them(models, server):
    history = [*THOUGHT_THROUGH, {"role": "assistant", "content": "Sun."}, {"role": "user", "content": "Ah."}]
    for message, field in [
        ({"reasoning_content": None, "reasoning": "hm"}, "reasoning"),
        ({"content": "<think>hm</think>"}, None),
        ({"reasoning_content": "hm"}, "reasoning_content"),
    ]:
        server.raw(json.dumps({"choices": [{"message": message}]})).reply("ok")
        assert (await models.generate(from_prompt("hi"), task="utils", charged_to="test")).reasoning == "hm"
        await models.generate(from_prompt(history), task="utils", tools=[{"name": "f"}], charged_to="test")

        sent = [
            pair for each in server.requests[-1]["messages"] for pair in each.items() if "reas" in pair[0]
        ]
        assert sent == ([(field, "look"), (field, "tell"), (field, "")] if field else [])


async def test_a_stream_is_put_together(start, plugins, server):
    plugins.settings(server.settings("models.mock.extra_params.stream = true"))
    generate = partial((await start()).models.generate, from_prompt("hi"), task="utils", charged_to="test")
    server.stream(
        {"role": "assistant", "content": None, "reasoning_content": "h"},
        {"reasoning_content": "m"},
        {"content": "你"},
        {"content": "好", "tool_calls": [{"index": 0, **tool_call("f", '{"a"', "one")}]},
        {"tool_calls": [{"index": 1, **tool_call("g", "", "two")}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": ": 1}"}}]},
        end="tool_calls",
    )
    completion = await generate()
    assert (completion.reasoning, completion.text, completion.tokens.total_tokens) == ("hm", "你好", 15)
    assert completion.tool_calls == [ToolCall("one", "f", {"a": 1}), ToolCall("two", "g", {})]
    assert server.requests[0]["stream_options"] == {"include_usage": True}

    server.stream({"content": "It ra"}, end=None).raw('data: {"error": {"message": "Overloaded"}}\n\n')
    for cause in ("stream ended before", "Overloaded"):
        with pytest.raises(ModelFailed, match=cause):
            await generate()


@pytest.mark.parametrize("index", [0, None])
def test_streamed_calls_are_told_apart_by_id_where_the_index_does_not(index):
    calls = [tool_call("f", '{"a"', "one"), {"function": {"arguments": ": 1}"}}, tool_call("g", "{}", "two")]
    choices = [{"delta": {"tool_calls": [{"index": index, **call}]}} for call in calls]
    reply, _ = read_streamed({"choices": [each]} for each in (*choices, {"finish_reason": "tool_calls"}))
    assert list(map(read_call, reply.tool_calls)) == [
        ToolCall("one", "f", {"a": 1}),
        ToolCall("two", "g", {}),
    ]


async def test_a_failure_says_what_to_change(models, server):
    def error(message):
        return json.dumps({"error": {"message": message}})

    for status, body, headers, cause in [
        (401, error("No key"), None, "wants an API key .* Set api_key"),
        (404, '{"detail": "Not Found"}', None, r"ends in /v1\. It said: Not Found\.$"),
        (404, "<html><h1>404</h1></html>", None, r"ends in /v1\.$"),
        (200, "<!doctype html>", None, "not JSON. Check that base_url"),
        (200, '{"error": "Unexpected endpoint or method."}', None, "ends in /v1"),
        (308, "", {"Location": "/v2/chat/completions"}, "redirects to /v2/chat/completions .* base_url"),
        (404, error("The model `mock` does not exist"), None, "has a model called 'mock'. It said"),
        (400, error("Model Not Exist"), None, "has a model called 'mock'"),
        (400, f"[{error('API key not valid.')}]", None, r"HTTP 400\. It said: API key not valid\.$"),
        (400, error("Unsupported value: 'temperature'"), None, "send_temperature = false"),
        (400, error("Unsupported parameter. Use 'max_completion_tokens'"), None, "max_tokens_parameter"),
        (400, error("This model only support stream mode"), None, "stream = true"),
        (429, error("Slow down"), {"Retry-After": "121"}, "HTTP 429. It said: Slow down"),
        (503, error("Loading"), {"Retry-After": "120"}, "HTTP 503. It said: Loading"),
    ]:
        server.raw(body, status=status, headers=headers)
        with pytest.raises(ModelFailed, match=cause):
            await models.generate(from_prompt("hi"), task="utils", charged_to="test")
