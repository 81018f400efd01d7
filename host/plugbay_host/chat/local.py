"""The built-in gateway through which the operator talks to the bot from this machine."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final

import anyio
from anyio.abc import ObjectReceiveStream
from anyio.streams.memory import MemoryObjectSendStream

from plugbay_host.chat.messages import read_message
from plugbay_host.chat.origin import Origin
from plugbay_host.logs import get_logger
from plugbay_host.routing.gateways import LOCAL_ROUTE
from plugbay_host.store.history import Message

OPERATOR_ID: Final = "operator"
MAX_UNREAD: Final = 1000

log = get_logger()


def operator_message(text: str) -> Message:
    return read_message(
        {
            "message_id": uuid.uuid4().hex,
            **LOCAL_ROUTE.as_dict(),
            "message_info": {"user_info": {"user_id": OPERATOR_ID, "user_nickname": "Operator"}},
            "raw_message": [{"type": "text", "data": text.encode(errors="replace").decode()}],
        }
    )


class LocalGateway:
    def __init__(self) -> None:
        self._listeners: set[MemoryObjectSendStream[Message]] = set()

    def deliver(self, message: Message) -> None:
        """Give a message to the `say` that caused it, or else to everyone who listens."""
        origin = Origin.current()
        if origin and origin.replies is not None:
            origin.replies.append(message)
            return
        for listener in self._listeners:
            try:
                listener.send_nowait(message)
            except anyio.WouldBlock:
                log.warning(f"A listener to the local chat is {MAX_UNREAD} messages behind and missed one.")

    @asynccontextmanager
    async def listen(self) -> AsyncIterator[ObjectReceiveStream[Message]]:
        listener, messages = anyio.create_memory_object_stream[Message](MAX_UNREAD)
        with listener, messages:
            self._listeners.add(listener)
            try:
                yield messages
            finally:
                self._listeners.remove(listener)
