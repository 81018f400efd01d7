"""The points on both message paths at which plugins may edit or stop a message."""

from dataclasses import dataclass
from typing import Any

from plugbay_host.chat.attachments import Attachments
from plugbay_host.chat.fields import BadMessage, required_dict
from plugbay_host.chat.messages import read_message
from plugbay_host.logs import get_logger
from plugbay_host.routing.events import Events
from plugbay_host.routing.hooks import Hooks
from plugbay_host.store.history import Message

log = get_logger()


class Stopped(Exception):
    """A hook or an event handler ended the message's way. The argument names which."""


@dataclass(frozen=True, slots=True)
class Checkpoints:
    """Shows a message to hooks and event handlers, and checks what they make of it."""

    hooks: Hooks
    events: Events
    attachments: Attachments

    async def hook(self, name: str, message: Message, **others: Any) -> tuple[Message, dict[str, Any]]:
        """Returns the message and the other arguments as the handlers left them, or raises `Stopped`."""
        if not self.hooks.wanted(name):
            return message, others
        fired = await self.hooks.fire(name, {"message": message, **others})
        if fired.aborted:
            raise Stopped(name)
        return await self._adopt(fired.kwargs.get("message", message), message, name), fired.kwargs

    async def event(self, name: str, message: Message) -> Message:
        """Returns the message as the handlers left it, or raises `Stopped`."""
        if not self.events.wanted(name):
            return message
        emitted = await self.events.emit(name, message)
        if emitted.blocked:
            raise Stopped(name)
        return await self._adopt(emitted.message, message, name)

    async def _adopt(self, edited: object, message: Message, point: str) -> Message:
        if edited is message:
            return message
        try:
            # What the host worked out is not lost when a handler builds its message afresh.
            derived = {key: message[key] for key in ("account_id", "scope", "session_id")}
            adopted = read_message(derived | required_dict(edited, "message"))
        except BadMessage as error:
            log.warning(f"A handler of {point} returned a message that was ignored: {error}")
            return message
        if "received_at" in message:
            adopted["received_at"] = message["received_at"]
        await self.attachments.keep(adopted["raw_message"], message["raw_message"])
        await self.attachments.load(adopted["raw_message"])
        return adopted
