"""`ctx.message`: stored history."""

import math
import time

import anyio

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat.messages import read_message
from plugbay_host.chat.readable import readable
from plugbay_host.chat.service import Chat
from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.history import Message, Span
from plugbay_sdk.capabilities.message import (
    MessageBuildReadable,
    MessageCountNew,
    MessageGetById,
    MessageGetByTime,
    MessageGetByTimeInChat,
    MessageGetRecent,
)


def provide(capabilities: Capabilities, chat: Chat) -> None:
    history = chat.history

    async def load_bytes(messages: list[Message]) -> None:
        await chat.attachments.load([segment for message in messages for segment in message["raw_message"]])

    async def query(
        call: MessageGetRecent | MessageGetByTime | MessageGetByTimeInChat, span: Span
    ) -> list[Message]:
        messages = await history.during(span, call.limit, earliest=call.limit_mode == "earliest")
        if call.include_binary_data:
            await load_bytes(messages)
        return messages

    @capabilities.provides(MessageGetRecent)
    async def get_recent(call: MessageGetRecent, caller: Generation) -> list[Message]:
        start = time.time() - call.hours * 3600
        return await query(call, Span(start, chat_id=call.chat_id, without_bot=call.filter_mai))

    @capabilities.provides(MessageGetByTime)
    async def get_by_time(call: MessageGetByTime, caller: Generation) -> list[Message]:
        return await query(call, Span(call.start_time, call.end_time, without_bot=call.filter_mai))

    @capabilities.provides(MessageGetByTimeInChat)
    async def get_by_time_in_chat(call: MessageGetByTimeInChat, caller: Generation) -> list[Message]:
        return await query(
            call, Span(call.start_time, call.end_time, call.chat_id, call.filter_mai, call.filter_command)
        )

    @capabilities.provides(MessageGetById)
    async def get_by_id(call: MessageGetById, caller: Generation) -> Message | None:
        message = await history.find(call.message_id, call.chat_id or call.stream_id)
        if message and call.include_binary_data:
            await load_bytes([message])
        return message

    @capabilities.provides(MessageCountNew)
    async def count_new(call: MessageCountNew, caller: Generation) -> int:
        end = math.inf if call.end_time is None else call.end_time
        return await history.count(Span(math.nextafter(call.since, math.inf), end, call.chat_id))

    @capabilities.provides(MessageBuildReadable)
    async def build_readable(call: MessageBuildReadable, caller: Generation) -> str:
        if call.messages is not None:
            given = call.messages
        elif call.chat_id and call.start_time is not None and call.end_time is not None:
            given = await history.during(Span(call.start_time, call.end_time, call.chat_id), call.limit)
        else:
            raise PlugbayError("Pass `messages`, or else `chat_id`, `start_time` and `end_time`.")
        return await anyio.to_thread.run_sync(
            lambda: readable(
                [read_message(message, f"messages[{index}]") for index, message in enumerate(given)],
                now=time.time(),
                bot_nickname=chat.settings.bot.nickname if call.replace_bot_name else None,
                timestamp_mode=call.timestamp_mode,
                truncate=call.truncate,
            )
        )
