"""`ctx.knowledge` and `plugbay knowledge`."""

import asyncio

from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from command_line import plugbay
from model_server import ModelServer
from plugbay_host.home import Home
from plugbay_host.services.knowledge.documents import PASSAGE_CHARACTERS, passages
from plugbay_host.services.knowledge.index import Index, Scope
from plugbay_host.settings.services import KnowledgeSettings

NOTES = (
    "# 食堂\n\n周三供应饺子，周五供应面条。\n\n# Library\n\nThe library closes at nine.\n\n门口有一只猫。\n"
)
KNOWS = "你知道这些知识: "
SAVES = """
@Tool("save")
async def save(self):
    try:
        await self.ctx.knowledge.save("mine", shared=True)
    except Exception as error:
        return str(error)
"""


async def test_files_are_found_in_chinese_and_english_with_or_without_a_host(plugins, plugin, run, tmp_path):
    file, legacy = tmp_path / "校园 notes.md", tmp_path / "legacy.txt"
    file.write_text(NOTES, "utf-8-sig", newline="\r\n")
    legacy.write_text(NOTES, "gbk")
    added = plugbay(plugins.home, "knowledge", "add", legacy, file, status=1, env={"LC_ALL": "C"})
    assert "legacy.txt: line 1 is not UTF-8" in added.stderr
    assert "3 passages" in added.stdout
    await run()

    for query in ("饺子", "哪天有饺子？", '饺子" OR *'):
        assert await plugin.ctx("knowledge.search", query) == KNOWS + "食堂: 周三供应饺子，周五供应面条。"
    assert await plugin.ctx("knowledge.search", "猫") == KNOWS + "Library: 门口有一只猫。"
    assert (
        await plugin.ctx("knowledge.search", "when is CLOSING")
        == KNOWS + "Library: The library closes at nine."
    )
    for query in ("what is the moon", "?!"):
        assert await plugin.ctx("knowledge.search", query) == f"你不太了解有关{query}的知识"

    file.write_text("周四供应饺子。", "utf-8")
    await asyncio.to_thread(plugbay, plugins.home, "knowledge", "add", file)
    assert await plugin.ctx("knowledge.search", "饺子") == KNOWS + "周四供应饺子。"
    await asyncio.to_thread(plugbay, plugins.home, "knowledge", "remove", file)
    assert "不太了解" in await plugin.ctx("knowledge.search", "饺子")


async def test_a_memory_stays_in_its_chat(plugins, plugin, run):
    plugins.write("test.reader", SAVES, capabilities=["knowledge.search"])
    host, ctx = await run(), plugin.ctx
    here, there = [(await ctx("chat.open_session", "qq", "group", group_id=g))["stream_id"] for g in "12"]
    saved = await ctx("knowledge.save", "小明的生日在五月", here, person_id="ming")

    assert saved == await ctx("knowledge.save", "小明的生日在五月", here, person_id="ming")
    for scope in ({"chat_id": here}, {"group_id": 1}, {"chat_id": here, "time_start": "2020-01-01"}):
        assert "五月" in await ctx("knowledge.search", "生日", **scope)
    for scope in (
        {},
        {"chat_id": there, "respect_filter": False},
        {"person_id": "ming"},
        {"chat_id": here, "person_id": "hong"},
        {"chat_id": here, "time_end": 1},
    ):
        assert "五月" not in await ctx("knowledge.search", "生日", **scope)
    assert "shared=True" in (await ctx("knowledge.save", "nowhere"))["error"]
    await ctx("knowledge.save", "麦麦的生日在三月", shared=True)
    assert await ctx("knowledge.search", "生日", chat_id=there) == KNOWS + "麦麦的生日在三月"
    assert "E_CAPABILITY_DENIED" in await host.call_tool("test.reader", "save")


async def test_embeddings_find_what_shares_no_word_and_words_outlast_the_model(plugins, plugin, run):
    async def embed(request):
        vectors = [[1, 0.1] if "dog" in text or "puppy" in text else [-0.1, 1] for text in request["input"]]
        return web.json_response({"data": [{"index": i, "embedding": v} for i, v in enumerate(vectors)]})

    async with ModelServer() as server:
        server.scripted_embeddings = True
        server.step(embed).step(embed).step(embed)
        plugins.settings(server.settings())
        await run()
        for text in ("Ann has a puppy", "Bo grows rice"):
            await plugin.ctx("knowledge.save", text, shared=True)
        await plugin.ctx("knowledge.search", "dog")

        assert await plugin.ctx("knowledge.search", "dog") == KNOWS + "Ann has a puppy"
        assert await plugin.ctx("knowledge.search", "rice") == KNOWS + "Bo grows rice"


async def test_hooks_see_and_change_a_search(plugin, run):
    plugin.write(
        more="""
@HookHandler("memory.written")
async def written(self, text, source, **_):
    self.last = f"{source} saved {text}"

@HookHandler("memory.search.before")
async def before(self, query, **_):
    return {"action": "abort"} if query == "stop" else {"modified_kwargs": {"query": "tea"}}

@HookHandler("memory.search.after")
async def after(self, results, **_):
    return {"modified_kwargs": {"results": [*results, self.last]}}
"""
    )
    await run()
    await plugin.ctx("knowledge.save", "tea", shared=True)

    assert await plugin.ctx("knowledge.search", "coffee") == f"{KNOWS}tea\nplugin:{plugin.id} saved tea"
    assert "不太了解" in await plugin.ctx("knowledge.search", "stop")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(["word ", "句子。", "\n", "\r\n\r\n", "x" * 450, "字" * 250]), max_size=40))
def test_passages_are_short_and_lose_nothing(parts):
    found = list(passages("".join(parts)))

    assert "".join("".join(found).split()) == "".join("".join(parts).split())
    assert all(0 < len(passage) <= PASSAGE_CHARACTERS + 2 for passage in found)


async def test_a_passage_that_the_model_refuses_holds_up_no_other(plugins, plugin, run):
    async def embed(request):
        if any(len(text) > 512 for text in request["input"]):
            return web.json_response({"error": {"message": "Too long."}}, status=413)
        vectors = [[1, 0.1] if "dog" in text or "puppy" in text else [-0.1, 1] for text in request["input"]]
        return web.json_response({"data": [{"index": i, "embedding": v} for i, v in enumerate(vectors)]})

    async with ModelServer() as server:
        server.scripted_embeddings = True
        for _ in range(20):
            server.step(embed)
        plugins.settings(server.settings())
        host = await run()
        for text in ("rice " * 200, "Ann has a puppy"):
            await plugin.ctx("knowledge.save", text, shared=True)
        await plugin.ctx("knowledge.search", "dog")
        await host.back_ends.memory._embedding

        assert await plugin.ctx("knowledge.search", "dog") == KNOWS + "Ann has a puppy"


def test_looking_creates_no_memory_and_a_folder_is_explained(plugins):
    plugbay(plugins.home, "knowledge", "list")
    plugbay(plugins.home, "knowledge", "search", "dog")
    assert "Name its files" in plugbay(plugins.home, "knowledge", "add", str(plugins.home), status=1).stderr
    assert not list(plugins.home.rglob("knowledge.db"))


async def test_a_search_counts_against_its_plugins_limit(plugins, plugin, run):
    async with ModelServer() as server:
        plugins.settings(server.settings(f'[llm.plugin_limits."{plugin.id}"]\nrequests_per_day = 1'))
        await run()
        await plugin.ctx("knowledge.save", "Bo grows rice", shared=True)
        for _ in range(3):
            assert await plugin.ctx("knowledge.search", "rice") == KNOWS + "Bo grows rice"
        assert [request["input"] for request in server.requests].count(["rice"]) == 1


async def test_vectors_are_of_one_model_and_are_made_anew_when_it_changes(plugins, plugin, run):
    async with ModelServer() as server:

        async def embedded_by(model_id):
            more = f'models.main.id = "{model_id}"\ntasks.embedding.models = ["main", "spare"]'
            plugins.settings(server.settings(more, retries=0))
            host = await run()
            server.requests.clear()
            await plugin.ctx("knowledge.save", "Bo grows rice", shared=True)
            assert await plugin.ctx("knowledge.search", "rice") == KNOWS + "Bo grows rice"
            if catching_up := host.back_ends.memory._embedding:
                await catching_up
            return [(request["model"], *request["input"]) for request in server.requests]

        assert await embedded_by("old") == [("old", "rice"), ("old", "Bo grows rice")]
        assert await embedded_by("new") == [("new", "rice"), ("new", "Bo grows rice")]
        server.scripted_embeddings = True
        server.fail()
        assert await embedded_by("new") == [("new", "rice")]


async def test_a_large_source_is_removed_in_short_transactions(tmp_path, monkeypatch):
    monkeypatch.setattr("plugbay_host.services.knowledge.index.PASSAGES_PER_COMMIT", 2)
    index, statements = Index(Home(tmp_path), KnowledgeSettings()), []
    kept, *_ = await index.add("book", [f"page {number}" for number in range(6)])
    await index._writer.run(lambda db: db.set_trace_callback(statements.append))

    assert await index.remove("book", keep=[kept]) == 5
    assert statements.count("COMMIT") == 3
    assert [passage.text for passage in await index.by_words("page", Scope())] == ["page 0"]
    await index.close()
