"""Plugins that reach QQ through the `adapter.napcat.*` APIs of another plugin."""

import json

import aiohttp
from onebot import DEFAULT_PORT, GROUP_ID, USER_ID, Action, OneBot
from reloads import failed_reload, good_reload, signs_of_life

from drives.stage import NAPCAT, Stage, drive, expect, on_qq

STRANGER = 40004
WEBHOOK = "http://127.0.0.1:18080/maibot/friend_request"


@on_qq("whitefox.friend-request-handler", {"admin.admin_qqs": [str(USER_ID)], "notice.send_avatar": False})
async def friend_requests(stage: Stage) -> None:
    """a request on its webhook is announced, and the operator's approval reaches QQ."""
    request = {"post_type": "request", "request_type": "friend", "user_id": STRANGER, "flag": "f1"}
    async with aiohttp.request("POST", WEBHOOK, json=request) as response:
        response.raise_for_status()
    await stage.until(lambda: stage.qq.sent)
    expect(stage.qq.sent[0].text, str(STRANGER))
    await stage.ask(f"/同意 {STRANGER}", private=True)
    assert Action("set_friend_add_request", {"flag": "f1", "approve": True}) in stage.qq.actions


@on_qq("onelxzy.partner-game", {"partner_game.exclude_sender": False})
async def partner_game(stage: Stage) -> None:
    """it draws from the group's member list, and names the member."""
    reply = await stage.ask("/今日老婆")
    assert any(each.name == "get_group_member_list" for each in stage.qq.actions)
    expect(json.dumps(reply.params), f"User {USER_ID}")


@on_qq(NAPCAT)
async def napcat(stage: Stage) -> None:
    """the agent answers in private and in a group, also after a reload and a rollback."""
    stage.model.default = "Here."
    assert (await stage.ask("Anyone?", private=True)).name == "send_private_msg"
    for reload in (good_reload, failed_reload):
        assert not (wrong := await reload(stage.host, NAPCAT, await signs_of_life(stage.host, NAPCAT))), wrong
        reply = await stage.ask("麦麦?")
        assert (reply.text, int(reply.params["group_id"])) == ("Here.", GROUP_ID)


@drive(SNOWLUMA := "maibot-team.snowluma-adapter")
async def snowluma(stage: Stage) -> None:
    """the agent answers through this other OneBot adapter."""
    stage.model.default = "Here."
    async with OneBot(DEFAULT_PORT) as stage.qq:
        stage.install(SNOWLUMA, {"chat.private_list": [str(USER_ID)]})
        async with stage.running(SNOWLUMA):
            assert (await stage.ask("Anyone?", private=True)).text == "Here."
