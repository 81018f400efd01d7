from declarative.writing import flows, put
from model_server import ModelServer
from web.served import ok, served

ASKS = """
@Command("ask", pattern="^/ask")
async def ask(self, **_):
    await self.ctx.llm.generate("Well?")
    return True, "", True
"""


async def test_a_trace_shows_model_calls_without_the_key(start, plugins):
    plugins.write("acme.asks", ASKS)
    async with ModelServer() as model:
        plugins.settings(model.settings(api_key="hush-hush"))
        model.reply("Yes.").fail(400, "Bad key hush-hush")
        async with served(await start()) as api:
            traces = []
            for _ in range(2):
                said = await ok(api.post("/chat/messages", json={"text": "/ask"}))
                traces.append((await ok(api.get(f"/traces/{said['trace']}")))["steps"])
    for steps in traces:
        assert [(step["type"], step["depth"]) for step in steps] == [("COMMAND", 0), ("MODEL", 1)]
    assert traces[0][1]["error"] is None and "Bad key [API key]" in traces[1][1]["error"]


async def test_a_run_keeps_no_secret_of_the_config(start, plugins):
    put(plugins, flows(("post", "send", {"text": "Key {{config.site.token}}"})))
    plugins.put("sample", "config.toml", '[site]\ntoken = "hush-hush"')
    async with served(await start()) as api:
        run = await ok(api.post("/workflows/sample/flow/runs"))
    assert run["steps"][0]["output"] == "Key ***"
