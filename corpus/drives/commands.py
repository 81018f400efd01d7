"""Commands, typed on QQ."""

import json
from datetime import UTC, datetime

from onebot import GROUP_ID, USER_ID

from drives.stage import Stage, expect, on_qq

ADMIN = [str(USER_ID)]


@on_qq("TAIY2020.custom-commands-plugin", {"settings.admin_user_ids": ADMIN})
async def custom_commands(stage: Stage) -> None:
    """a command is taught, used, and kept through a reload."""
    await stage.ask(".问：你好答：世界")
    assert (await stage.ask(".你好")).text == "世界"
    await stage.host.reload("TAIY2020.custom-commands-plugin")
    assert (await stage.ask(".你好")).text == "世界"


@on_qq("maibot_plugin.keywords_reply", {"permission.whitelist": ADMIN})
async def keywords(stage: Stage) -> None:
    """a keyword is added, and then answered."""
    await stage.ask("/添加关键词 早上好 早呀！")
    assert (await stage.ask("早上好")).text == "早呀！"


ARCADE = {"name": "一号店", "query_aliases": ["yhj"], "update_aliases": ["yh"]}
ALL_DAY = {"enabled": True, "open_time": "00:00", "close_time": "23:59"}


ARCADES = {"arcades": [ARCADE | ALL_DAY], "permissions.allowed_groups": [str(GROUP_ID)]}


@on_qq("chuanchuan744.arcade-occupancy", ARCADES)
async def arcade(stage: Stage) -> None:
    """a head count is recorded, and read back with who gave it."""
    await stage.ask("yh7")
    expect((await stage.ask("yhj")).text, "一号店人数为7", str(USER_ID))


@on_qq("deepseek-v4-pro.chrono-temporal-sync")
async def clock(stage: Stage) -> None:
    """the time comes as a forwarded message."""
    reply = await stage.ask("/spacetime_coords")
    expect(reply.name, "forward")
    expect(json.dumps(reply.params), "UTC", str(datetime.now(UTC).year))


@on_qq("apcrote.context-miner")
async def history(stage: Stage) -> None:
    """stored history reaches the model, and its answer the chat."""
    await stage.qq.push_message("The picnic is on Friday.")
    stage.model.default = "Friday it is."
    expect((await stage.ask("/ctx picnic", replies=2)).text, "Friday it is.")
    expect(stage.prompt(), "The picnic is on Friday.")


@on_qq("E33EPUS.c-daily-problem")
async def quiz(stage: Stage) -> None:
    """a question is set from its bank when the model fails, and its answer is revealed."""
    await stage.qq.push_message("/每日一题")
    await stage.until(lambda: any("main" in each.text for each in stage.qq.sent))
    expect((await stage.ask("/答案")).text, "答案")
