"""A OneBot 11 server on loopback. It stands in for QQ, so that real adapters have something to connect to."""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import Any, Final, NamedTuple, Self

from aiohttp import WSMsgType, web

Segment = dict[str, Any]

BOT_ID: Final = 10001
USER_ID: Final = 20002
GROUP_ID: Final = 30003
# Where adapters look unless they are told otherwise.
DEFAULT_PORT: Final = 3001

_SENDS: Final = ("send_msg", "send_group_msg", "send_private_msg")
_FORWARDS: Final = ("send_forward_msg", "send_group_forward_msg", "send_private_forward_msg")
_MAX_FRAME_BYTES: Final = 128 << 20


class Action(NamedTuple):
    name: str
    params: dict[str, Any]

    @property
    def is_send(self) -> bool:
        return self.name in _SENDS + _FORWARDS

    @property
    def segments(self) -> list[Segment]:
        return _segments(self.params.get("message", []))

    @property
    def text(self) -> str:
        return _text(self.segments)


class OneBot:
    """Inside `async with`, adapters connect to `ws://127.0.0.1:{port}`. Their calls go in `actions`."""

    def __init__(self, port: int = 0) -> None:
        self.port = port
        self.actions: list[Action] = []
        self.clients: list[web.WebSocketResponse] = []
        self._images: list[bytes] = []
        self._messages: dict[str, dict[str, Any]] = {}
        self._message_ids = itertools.count(1)
        self._changed = asyncio.Event()

    async def __aenter__(self) -> Self:
        app = web.Application()
        app.add_routes([web.get(r"/images/{index:\d+}", self._serve_image), web.get("/{_:.*}", self._serve)])
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.disconnect()
        await self._runner.cleanup()

    @property
    def sent(self) -> list[Action]:
        return [action for action in self.actions if action.is_send]

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition on `actions` or `clients`."""
        while not condition():
            await self._changed.wait()

    def image(self, content: bytes) -> Segment:
        """A segment for `push_message`. Adapters download its content from this server."""
        index = len(self._images)
        self._images.append(content)
        url = f"http://127.0.0.1:{self.port}/images/{index}"
        return {"type": "image", "data": {"file": f"{index}.png", "url": url, "sub_type": 0}}

    async def push_message(
        self, message: str | list[Segment], *, group_id: int | None = GROUP_ID, user_id: int = USER_ID
    ) -> int:
        """Say something as a user, in private if `group_id` is None. Returns the message's id."""
        message_id, segments = next(self._message_ids), _segments(message)
        self._messages[str(message_id)] = event = {
            "post_type": "message",
            "message_type": "group" if group_id else "private",
            "sub_type": "normal" if group_id else "friend",
            "message_id": message_id,
            "user_id": user_id,
            "message": segments,
            "raw_message": _text(segments),
            "font": 0,
            "sender": _member(user_id),
            **(_group(group_id) if group_id else {}),
        }
        await self.push(event)
        return message_id

    async def push(self, event: dict[str, Any]) -> None:
        """As on a real server, an event is lost if no adapter is connected."""
        for client in list(self.clients):
            if not client.closed:
                await client.send_json(_stamped(event))

    async def disconnect(self) -> None:
        for client in list(self.clients):
            await client.close()

    async def _serve_image(self, request: web.Request) -> web.Response:
        return web.Response(body=self._images[int(request.match_info["index"])], content_type="image/png")

    async def _serve(self, request: web.Request) -> web.WebSocketResponse:
        client = web.WebSocketResponse(max_msg_size=_MAX_FRAME_BYTES)
        await client.prepare(request)
        await client.send_json(
            _stamped({"post_type": "meta_event", "meta_event_type": "lifecycle", "sub_type": "connect"})
        )
        self.clients.append(client)
        self._announce()
        try:
            async for frame in client:
                if frame.type is WSMsgType.TEXT:
                    call = frame.json()
                    self.actions.append(action := Action(call["action"], call.get("params") or {}))
                    self._announce()
                    await client.send_json(
                        {"status": "ok", "retcode": 0, "data": self._answer(action), "echo": call.get("echo")}
                    )
        finally:
            self.clients.remove(client)
            self._announce()
        return client

    def _answer(self, action: Action) -> Any:
        """Any other action succeeds with no data, as those that only change something do."""
        if action.is_send:
            return {"message_id": next(self._message_ids)}
        user = _member(int(action.params.get("user_id") or USER_ID))
        group = _group(int(action.params.get("group_id") or GROUP_ID))
        return {
            "get_login_info": {"user_id": BOT_ID, "nickname": "Bot"},
            "get_status": {"online": True, "good": True},
            "get_version_info": {"app_name": "loopback", "app_version": "1", "protocol_version": "v11"},
            "get_msg": self._messages.get(str(action.params.get("message_id"))),
            "get_stranger_info": user,
            "get_friend_list": [user],
            "get_group_info": group,
            "get_group_list": [group],
            "get_group_member_info": user | group,
            "get_group_member_list": [user | group],
        }.get(action.name)

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()


def _segments(message: str | list[Segment]) -> list[Segment]:
    return [{"type": "text", "data": {"text": message}}] if isinstance(message, str) else message


def _text(segments: list[Segment]) -> str:
    return "".join(segment["data"]["text"] for segment in segments if segment["type"] == "text")


def _stamped(event: dict[str, Any]) -> dict[str, Any]:
    return {"time": int(time.time()), "self_id": BOT_ID, **event}


def _member(user_id: int) -> dict[str, Any]:
    return {"user_id": user_id, "nickname": f"User {user_id}", "card": "", "role": "member"}


def _group(group_id: int) -> dict[str, Any]:
    return {"group_id": group_id, "group_name": f"Group {group_id}"}
