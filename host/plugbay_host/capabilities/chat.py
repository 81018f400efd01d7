"""`ctx.chat`: the chats that the bot knows, and avatars."""

import time
from collections.abc import Iterator
from typing import Any, Final

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat import ids
from plugbay_host.chat.service import Chat
from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.chats import ChatRecord
from plugbay_host.store.routes import Route
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.chat import (
    ChatGetAllStreams,
    ChatGetAvatar,
    ChatGetGroupStreams,
    ChatGetPrivateStreams,
    ChatGetStreamByGroupId,
    ChatGetStreamByUserId,
    ChatOpenSession,
)
from plugbay_sdk.errors import CallFailed

_AVATAR_API: Final = ("API", "adapter.avatar.get@1")
_AVATAR_SECONDS: Final = 3600


def provide(capabilities: Capabilities, chat: Chat) -> None:
    def on(platform: str) -> Iterator[ChatRecord]:
        platform = platform.strip().lower()
        return (record for record in chat.chats if platform in (record.platform, "all_platforms"))

    def latest(records: Iterator[ChatRecord]) -> ChatRecord | None:
        return max(records, key=lambda record: (bool(record.account_id), record.last_active), default=None)

    def complete(route: Route) -> Route:
        """With the account and scope that inbound messages have, or one chat would get two ids."""
        fitting = [
            known for known in chat.gateways.known_routes(route.platform) if route in known.fallbacks()
        ]
        if route in fitting or not fitting:
            return route
        if len(fitting) > 1:
            choices = ", ".join(map(str, fitting))
            raise PlugbayError(f"The bot has several accounts: {choices}. Pass `account_id` and `scope`.")
        return fitting[0]

    @capabilities.provides(ChatGetAllStreams)
    async def get_all_streams(call: ChatGetAllStreams, caller: Generation) -> list[Json]:
        return [_stream(record) for record in on(call.platform)]

    @capabilities.provides(ChatGetGroupStreams)
    async def get_group_streams(call: ChatGetGroupStreams, caller: Generation) -> list[Json]:
        return [_stream(record) for record in on(call.platform) if record.group_id]

    @capabilities.provides(ChatGetPrivateStreams)
    async def get_private_streams(call: ChatGetPrivateStreams, caller: Generation) -> list[Json]:
        return [_stream(record) for record in on(call.platform) if not record.group_id]

    @capabilities.provides(ChatGetStreamByGroupId)
    async def get_stream_by_group_id(call: ChatGetStreamByGroupId, caller: Generation) -> Json | None:
        found = latest(record for record in on(call.platform) if record.group_id == call.group_id)
        return _stream(found) if found else None

    @capabilities.provides(ChatGetStreamByUserId)
    async def get_stream_by_user_id(call: ChatGetStreamByUserId, caller: Generation) -> Json | None:
        found = latest(record for record in on(call.platform) if record.user_id == call.user_id)
        return _stream(found) if found else None

    @capabilities.provides(ChatOpenSession)
    async def open_session(call: ChatOpenSession, caller: Generation) -> Json:
        group_id, user_id = _members(call)
        route = _route(call)
        known = latest(
            record
            for record in on(route.platform)
            if (record.group_id, record.user_id) == (group_id, user_id)
            and record.account_id
            and route in Route(record.platform, record.account_id, record.scope).fallbacks()
        )
        if known is None:
            route = complete(route)
            known = chat.chats.get(chat_id := ids.chat_id(*route, group_id, user_id))
        stream = _stream(
            known or chat.chats.see(ChatRecord(chat_id, *route, group_id, user_id=user_id), time.time())
        )
        return {"created": known is None, "stream": stream, **stream}

    @capabilities.provides(ChatGetAvatar)
    async def get_avatar(call: ChatGetAvatar, caller: Generation) -> Json:
        route = complete(_route(call))
        plugin = next(chat.gateways.holders(route), None)
        api = plugin.current.components.get(_AVATAR_API) if plugin and plugin.current else None
        if not (plugin and api and api.enabled and api.metadata.get("public")):
            return _avatar({"status": "unsupported"})
        kwargs = {key: value or "" for key, value in route.as_dict().items()}
        kwargs.update(target_id=call.target_id, target_type=call.target_type)
        try:
            return _avatar(await plugin.invoke(*_AVATAR_API, kwargs, chat.settings.runtime.call_timeout))
        except CallFailed as error:
            raise PlugbayError(f"{plugin.id} gave no avatar: {error.message}") from None


def _route(call: ChatOpenSession | ChatGetAvatar) -> Route:
    if not call.platform.strip():
        raise PlugbayError("`platform` is empty. Name one, such as 'qq'.")
    return Route(call.platform.strip().lower(), call.account_id.strip() or None, call.scope.strip() or None)


def _members(call: ChatOpenSession) -> tuple[str | None, str | None]:
    match call.chat_type.strip().lower():
        case "group" if group_id := call.group_id.strip():
            return group_id, None
        case "private" if user_id := call.user_id.strip():
            return None, user_id
    raise PlugbayError("Pass chat_type='group' with a `group_id`, or chat_type='private' with a `user_id`.")


def _stream(record: ChatRecord) -> Json:
    return {
        "session_id": record.id,
        "stream_id": record.id,
        "platform": record.platform,
        "account_id": record.account_id,
        "scope": record.scope,
        "user_id": record.user_id,
        "user_nickname": record.user_nickname,
        "user_cardname": record.user_cardname,
        "group_id": record.group_id,
        "group_name": record.group_name,
        "is_group_session": bool(record.group_id),
        "chat_type": "group" if record.group_id else "private",
    }


def _avatar(answer: Any) -> Json:
    match answer:
        case {"status": "available", "url": str(url)} if url:
            lifetime = answer.get("expires_in")
            lifetime = lifetime if isinstance(lifetime, int | float) else _AVATAR_SECONDS
            return {"status": "available", "url": url, "expires_at": time.time() + lifetime}
        case {"status": "unsupported" | "missing" as status}:
            return {"status": status, "url": None, "expires_at": None}
    raise PlugbayError("The gateway's adapter.avatar.get returned neither a `url` nor a known `status`.")
