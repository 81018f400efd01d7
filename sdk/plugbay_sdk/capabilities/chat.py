"""`ctx.chat`: the chats the bot knows. The platform `all_platforms` matches any."""

from dataclasses import KW_ONLY
from typing import Literal

from plugbay_sdk.capabilities.base import Getter, Report
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.errors import ErrorCode
from plugbay_sdk.shapes import Avatar, OpenedSession, Stream


class ChatGetAllStreams(Getter[list[Stream]], name="chat.get_all_streams", key="streams"):
    """List every chat."""

    platform: str = "qq"


class ChatGetGroupStreams(Getter[list[Stream]], name="chat.get_group_streams", key="streams"):
    """List the group chats."""

    platform: str = "qq"


class ChatGetPrivateStreams(Getter[list[Stream]], name="chat.get_private_streams", key="streams"):
    """List the private chats."""

    platform: str = "qq"


class ChatGetStreamByGroupId(Getter[Stream | None], name="chat.get_stream_by_group_id", key="stream"):
    """Find a group's chat."""

    group_id: str
    platform: str = "qq"


class ChatGetStreamByUserId(Getter[Stream | None], name="chat.get_stream_by_user_id", key="stream"):
    """Find the private chat with a user."""

    user_id: str
    platform: str = "qq"


class ChatOpenSession(Report[OpenedSession], name="chat.open_session"):
    """Find or create a chat, so the bot can speak first. Gives `created`, `stream` and its fields."""

    platform: str = "qq"
    chat_type: str = "private"
    _: KW_ONLY
    user_id: str = ""
    group_id: str = ""
    account_id: str = ""
    scope: str = ""


class ChatGetAvatar(
    Getter[Avatar], name="chat.get_avatar", key="avatar", raises=ErrorCode.E_CAPABILITY_FAILED
):
    """Ask the gateway for an avatar: `{status, url, expires_at}`."""

    platform: str
    target_id: str
    target_type: Literal["user", "group"] = "user"
    _: KW_ONLY
    account_id: str = ""
    scope: str = ""
    force_refresh: bool = False


class ChatProxy(Proxy):
    get_all_streams = method(ChatGetAllStreams)
    get_group_streams = method(ChatGetGroupStreams)
    get_private_streams = method(ChatGetPrivateStreams)
    get_stream_by_group_id = method(ChatGetStreamByGroupId)
    get_stream_by_user_id = method(ChatGetStreamByUserId)
    open_session = method(ChatOpenSession)
    get_avatar = method(ChatGetAvatar)
