"""`ctx.message`: stored history. Times are Unix seconds."""

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt

from plugbay_sdk.capabilities.base import Getter, Json, arg
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.shapes import Message

if TYPE_CHECKING:
    type Messages = list[Any]
else:  # Type checkers do not count a `Message` as a dict, though it is one.
    Messages = list[Json]


class HistoryQuery(Getter[list[Message]]):
    """Gives messages oldest first. A `limit` of 0 means all; `filter_mai` leaves out the bot's own."""

    _: KW_ONLY
    limit_mode: str = "latest"
    filter_mai: bool = False
    include_binary_data: bool = False


class MessageGetRecent(HistoryQuery, name="message.get_recent", key="messages"):
    """Give a chat's latest messages from the last `hours`. The method's default `limit` is 10."""

    chat_id: str
    limit: NonNegativeInt = 100
    _: KW_ONLY
    hours: float = 24.0


class MessageGetByTime(HistoryQuery, name="message.get_by_time", key="messages"):
    """Give the messages of all chats between two times, both included."""

    start_time: float
    end_time: float
    _: KW_ONLY
    limit: NonNegativeInt = 0


class MessageGetByTimeInChat(HistoryQuery, name="message.get_by_time_in_chat", key="messages"):
    """Give one chat's messages between two times, both included."""

    chat_id: str
    start_time: float
    end_time: float
    _: KW_ONLY
    limit: NonNegativeInt = 0
    filter_command: bool = False


class MessageGetById(Getter[Message | None], name="message.get_by_id", key="message"):
    """Give the newest message with an id, in any chat unless `chat_id` or `stream_id` names one."""

    message_id: str = arg(also=("msg_id",))
    _: KW_ONLY
    chat_id: str = ""
    stream_id: str = ""
    include_binary_data: bool = False


class MessageCountNew(Getter[int], name="message.count_new", key="count"):
    """Count a chat's messages strictly after a time, the bot's included."""

    chat_id: str
    since: float = arg(also=("start_time",))
    _: KW_ONLY
    end_time: float | None = None


class MessageBuildReadable(Getter[str], name="message.build_readable", key="text"):
    """Write messages as a transcript: those given, or else a chat's between two times."""

    messages: Messages | None = None
    _: KW_ONLY
    chat_id: str = ""
    start_time: float | None = None
    end_time: float | None = None
    limit: NonNegativeInt = 0
    replace_bot_name: bool = True
    truncate: bool = False
    timestamp_mode: str = "relative"


class MessageProxy(Proxy):
    get_recent = method(MessageGetRecent, limit=10)
    get_by_time = method(MessageGetByTime)
    get_by_time_in_chat = method(MessageGetByTimeInChat)
    get_by_id = method(MessageGetById)
    count_new = method(MessageCountNew)
    build_readable = method(MessageBuildReadable)
