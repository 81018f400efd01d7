"""Hooks that rewrite a prompt, or the model's answer."""

from onebot import BOT_ID

from drives.stage import Stage, expect, on_qq
from kit import log_text


@on_qq("com.0-hz.world-clock", {"clock.world_timezones": ["Asia/Tokyo", "UTC"]})
async def world_clock(stage: Stage) -> None:
    """its prompt hooks put other time zones in the model's requests."""
    stage.model.default = "It is late in Tokyo."
    assert (await stage.ask("What time is it?", private=True)).text == "It is late in Tokyo."
    for request in (0, 1):  # The planner's, then the replyer's.
        expect(stage.prompt(request), "世界时间", "Asia/Tokyo (JST)")


@on_qq("github.kumburovicbranko682-boop.self-reply-guard", {"identity.bot_accounts": [str(BOT_ID)]})
async def self_reply_guard(stage: Stage) -> None:
    """its hook lets replies to a user through, and removes one to the bot's own message."""
    stage.model.reply("First.")
    assert (await stage.ask("Hello.", private=True)).text == "First."
    # QQ numbers messages in order, so the bot's was the second.
    stage.model.call("reply", {"msg_id": "2"}).reply("Third.")
    await stage.qq.push_message("Answer yourself.", group_id=None)
    await stage.model.received(2)
    assert (await stage.ask("Answer me.", private=True)).text == "Third."
    expect(stage.prompt(2), "Answer me.")
    expect(log_text(stage.host, "github.kumburovicbranko682-boop.self-reply-guard"), "自回复工具调用已删除")
