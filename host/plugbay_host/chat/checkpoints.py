"""The points on both message paths at which plugins may edit or stop a message."""

from collections.abc import Callable
from typing import Any

from plugbay_host.chat.attachments import Attachments
from plugbay_host.chat.fields import BadMessage, required_dict
from plugbay_host.chat.messages import read_message
from plugbay_host.routing.catalog import Catalog, Derived
from plugbay_host.routing.events import Events
from plugbay_host.routing.hooks import Hooks, Payload
from plugbay_host.store.history import Message


class Stopped(Exception):
    """A hook or an event handler ended the message's way. The argument names which."""

    # Set when a guard failed, rather than chose to stop it.
    failure: str | None = None


class _Edits:
    """Checks each handler's edit of one message, so that a bad one costs only itself."""

    def __init__(self, original: Message) -> None:
        self.original = original
        # The last good edit, as the host reads it.
        self.latest: Message | None = None

    def vet(self, edit: object, complain: Callable[[str], None]) -> bool:
        # What the host worked out is not lost when a handler builds its message afresh.
        derived = {key: self.original[key] for key in ("account_id", "scope", "session_id")}
        try:
            self.latest = read_message(derived | required_dict(edit, "message"))
        except BadMessage as error:
            complain(f"returned an invalid message ({str(error).rstrip('.')})")
            return False
        return True

    def review(self, before: Payload, edited: Payload, complain: Callable[[str], None]) -> Payload:
        was, now = before["message"], edited["message"]
        # Many handlers hand the message back as they got it, and then there is nothing to read anew.
        if now is was or now == was or not self.vet(now, complain):
            edited["message"] = was
        return edited


class Checkpoints:
    """Shows a message to hooks and event handlers, and checks what they make of it."""

    def __init__(self, catalog: Catalog, hooks: Hooks, events: Events, attachments: Attachments) -> None:
        self.attachments = attachments
        self._hooks = hooks
        self._events = events
        self._watched = Derived(catalog, lambda: {*hooks.subscribed(), *events.subscribed()})

    def watched(self, *names: str) -> bool:
        """Whether anybody listens to any of these hooks and events, so that the caller can skip them all."""
        return not self._watched.get().isdisjoint(names)

    async def hook(self, name: str, message: Message, **others: Any) -> tuple[Message, dict[str, Any]]:
        """Returns the message and the other arguments as the handlers left them, or raises `Stopped`."""
        if not self.watched(name):
            return message, others
        edits = _Edits(message)
        fired = await self._hooks.fire(name, {"message": message, **others}, review=edits.review)
        if fired.aborted:
            stop = Stopped(name)
            stop.failure = fired.failure
            raise stop
        return await self._adopt(edits), fired.kwargs

    async def event(self, name: str, message: Message) -> Message:
        """Returns the message as the handlers left it, or raises `Stopped`."""
        if not self.watched(name):
            return message
        edits = _Edits(message)
        emitted = await self._events.emit(name, message, vet=edits.vet)
        if emitted.blocked:
            raise Stopped(name)
        return await self._adopt(edits)

    async def _adopt(self, edits: _Edits) -> Message:
        message, adopted = edits.original, edits.latest
        if adopted is None:
            return message
        if "received_at" in message:
            adopted["received_at"] = message["received_at"]
        await self.attachments.keep(adopted["raw_message"], message["raw_message"])
        await self.attachments.load(adopted["raw_message"])
        return adopted
