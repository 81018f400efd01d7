"""Enough of Telegram's Bot API, on loopback, for an adapter that polls."""

import asyncio
import time
from contextlib import suppress
from typing import Any, Final, Self

from aiohttp import web

TOKEN: Final = "1000:loopback"
BOT: Final = {"id": 1000, "is_bot": True, "first_name": "Bot", "username": "loopback_bot"}
USER: Final = {"id": 2000, "is_bot": False, "first_name": "User"}
_CHAT: Final = {"id": USER["id"], "type": "private", "first_name": "User"}


class BotApi:
    """Inside `async with`, adapters use `url` as their API base. What they send goes in `sent`."""

    def __init__(self) -> None:
        self.sent: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._updates: list[dict[str, Any]] = []
        self._count = 0
        self._arrival = asyncio.Event()

    async def __aenter__(self) -> Self:
        app = web.Application()
        app.router.add_route("*", f"/bot{TOKEN}/{{method}}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def say(self, text: str) -> None:
        """Write to the bot as the user, in private."""
        message = self._message(USER, text)
        self._updates.append({"update_id": message["message_id"], "message": message})
        self._arrival.set()

    async def _serve(self, request: web.Request) -> web.Response:
        body = await request.json() if request.content_type == "application/json" else await request.post()
        params = {**request.query, **body}
        result: Any = True
        match request.match_info["method"]:
            case "getMe":
                result = BOT
            case "getUpdates":
                result = await self._poll(int(params.get("offset", 0)), float(params.get("timeout", 0)))
            case "sendMessage":
                self.sent.put_nowait(params)
                result = self._message(BOT, params["text"])
            case "sendChatAction":
                pass
            case _:
                return web.json_response(
                    {"ok": False, "error_code": 404, "description": "Not Found"}, status=404
                )
        return web.json_response({"ok": True, "result": result})

    async def _poll(self, offset: int, timeout: float) -> list[dict[str, Any]]:
        """An update is offered again until a poll's offset has passed it."""
        self._updates = [update for update in self._updates if update["update_id"] >= offset]
        if not self._updates:
            self._arrival.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._arrival.wait(), timeout)
        return self._updates

    def _message(self, sender: dict[str, Any], text: str) -> dict[str, Any]:
        self._count += 1
        return {
            "message_id": self._count,
            "from": sender,
            "chat": _CHAT,
            "date": int(time.time()),
            "text": text,
        }
