"""Gateways to Telegram and XMPP: a conversation, across a reload and a rollback."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing

import telegram
import xmpp
from reloads import failed_reload, good_reload, signs_of_life

from drives.stage import PATIENCE, Stage, drive, expect


async def converse(stage: Stage, adapter: str, ask: Callable[[str], Awaitable[str]]) -> None:
    for turn, reload in enumerate((None, good_reload, failed_reload)):
        if reload:
            wrong = await reload(stage.host, adapter, await signs_of_life(stage.host, adapter))
            assert not wrong, wrong
        stage.model.reply(f"回答 {turn}")
        assert (answer := await ask(f"问题 {turn}")) == f"回答 {turn}", answer
        expect(stage.prompt(), f"问题 {turn}")
    assert len(stage.model.requests) == 3, "a message was answered twice"


@drive(TELEGRAM := "exynos967.telegram-adapter")
async def over_telegram(stage: Stage) -> None:
    """the agent answers over a loopback Bot API, also after a reload and a rollback."""

    async def ask(text: str) -> str:
        api.say(text)
        sent = await asyncio.wait_for(api.sent.get(), PATIENCE)
        assert int(sent["chat_id"]) == telegram.USER["id"]
        return str(sent["text"])

    async with telegram.BotApi() as api:
        account = {"telegram_bot.token": telegram.TOKEN, "telegram_bot.api_base": api.url}
        stage.install(TELEGRAM, {**account, "chat.private_list": [str(telegram.USER["id"])]})
        async with stage.running(TELEGRAM):
            await converse(stage, TELEGRAM, ask)


@drive(XMPP := "maibot-xmpp-adapter")
async def over_xmpp(stage: Stage) -> None:
    """the agent answers through prosody, also after a reload and a rollback."""
    account = {"jid": xmpp.BOT, "password": xmpp.PASSWORD, "muc_rooms": [], "tls_verify": False}
    stage.install(XMPP, {f"xmpp_server.{key}": value for key, value in account.items()})
    async with xmpp.prosody(stage.home.root / "prosody"), stage.running(XMPP):
        await (user := xmpp.User()).log_in()
        with closing(user):
            await converse(stage, XMPP, user.ask)
