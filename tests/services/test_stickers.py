"""`ctx.emoji`."""

from base64 import b64encode
from hashlib import sha256

from model_server import ModelServer

GIFS = [b"GIF89a" + bytes([number]) for number in range(3)]
HAPPY, SAD, THIRD = (b64encode(gif).decode() for gif in GIFS)
HASHES = [sha256(gif).hexdigest() for gif in GIFS]


async def test_stickers_are_described_found_kept_and_deleted(plugins, plugin, run):
    ctx = plugin.ctx
    async with ModelServer("开心，大笑") as server:
        plugins.settings(server.settings("[emoji]\nmax_count = 2"))
        await run()
        added = await ctx("emoji.register_emoji", HAPPY)
    assert HAPPY in str(server.requests[0]["messages"])
    assert (added["emotions"], added["hash"]) == (["开心", "大笑"], HASHES[0])
    await ctx("emoji.register_emoji", SAD, description="难过, crying")
    await run()

    assert (await ctx("emoji.register_emoji", HAPPY)).items() >= {"success": True, "hash": None}.items()
    assert "emoji.max_count" in (await ctx("emoji.register_emoji", THIRD))["message"]
    assert "not a picture" in (await ctx("emoji.register_emoji", "bm8="))["message"]
    assert (await ctx("emoji.get_by_description", "今天很开心"))["base64"] == HAPPY
    assert (await ctx("emoji.get_by_description", "Crying"))["emotion"] == "难过"
    assert await ctx("emoji.get_by_description", "愤怒") is None
    assert {each["base64"] for each in await ctx("emoji.get_random", 5)} == {HAPPY, SAD}
    assert await ctx("emoji.get_emotions") == sorted(["开心", "大笑", "难过", "crying"])
    assert (await ctx("emoji.delete_emoji", HASHES[0]))["keep_desc"] is True
    assert (await ctx("emoji.delete_emoji", "../plugbay.db"))["success"] is False
    assert await ctx("emoji.get_info") == {"current_count": 1, "max_count": 2, "available_emojis": 1}
    assert (await ctx("emoji.register_emoji", HAPPY))["description"] == "开心，大笑"


async def test_hooks_steer_and_the_least_used_makes_room(plugins, plugin, run):
    plugins.settings("[emoji]\nmax_count = 2\nreplace_when_full = true")
    plugin.write(
        more=f"""
@HookHandler("emoji.register.after_build_description")
async def review(self, description, **_):
    return {{"modified_kwargs": {{"description": description.replace("rude", "")}}}}

@HookHandler("emoji.maisaka.after_select")
async def prefer(self, **_):
    return {{"modified_kwargs": {{"selected_emoji_hash": "{HASHES[0]}"}}}}
"""
    )
    host = await run()
    assert "refused" in (await plugin.ctx("emoji.register_emoji", THIRD, description="rude"))["error"]
    await plugin.ctx("emoji.register_emoji", HAPPY, description="happy")
    await plugin.ctx("emoji.register_emoji", SAD, description="sad")

    assert (await host.back_ends.stickers.select("a chat", "sad")).description == "happy"
    assert (await plugin.ctx("emoji.register_emoji", THIRD))["replaced"] is True
    assert [each["base64"] for each in await plugin.ctx("emoji.get_all")] == [HAPPY, THIRD]
