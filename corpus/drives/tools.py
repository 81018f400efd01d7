"""Tools, called by the agent at the model's request."""

from onebot import USER_ID

from drives.stage import Stage, expect, on_qq

INFO = {"title": "Favourite tea", "keywords": ["tea"], "full_information": "Oolong, without sugar."}


@on_qq("sengokucola.self-identity-plugin", {"infos": [INFO]})
async def identity(stage: Stage) -> None:
    """its search tool finds an entry of its config."""
    expect(await stage.use_tool("search_self_infomation", {"keyword": "tea"}), "Oolong, without sugar.")


@on_qq("com.claw.pixiv-crawler")
async def crawler(stage: Stage) -> None:
    """its status tool reports an empty store."""
    expect(await stage.use_tool("pixiv_status", {}), "图片仓库状态", "总图片数: 0")


@on_qq("maibot-community.affinity-plugin")
async def affinity(stage: Stage) -> None:
    """its hook records a speaker, its tool looks that up, and its prompt hooks steer the reply."""
    stage.model.default = "Good morning."
    message_id = await stage.qq.push_message("Good morning, all.")
    stage.model.call("affinity_lookup", {"msg_id": str(message_id)})
    assert (await stage.ask("麦麦, who was that?")).text == "Good morning."
    expect(stage.prompt(1), f"查询成功：msg_id={message_id} 对应 QQ={USER_ID}")
    expect(stage.prompt(2), "本次回复目标", f"QQ号={USER_ID}")
