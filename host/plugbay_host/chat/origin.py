"""Which inbound message the current work is for, across any number of calls through plugins."""

from plugbay_host.runtime.cause import Cause, current_cause
from plugbay_host.runtime.trace import Trace
from plugbay_host.store.history import Message


class Origin(Cause):
    """The root of the chain of calls that one inbound message causes."""

    __slots__ = ("chat_id", "message_id", "replies")

    chat_id: str
    message_id: str
    # Collects the replies while the local operator waits for them.
    replies: list[Message] | None

    @classmethod
    def enter(cls, message: Message, replies: list[Message] | None, trace: Trace | None) -> Origin:
        """Start a new chain in the current task."""
        origin = cls(None, None, None, 0, trace)
        origin.chat_id, origin.message_id = message["session_id"], message["message_id"]
        origin.replies = replies
        current_cause.set(origin)
        return origin

    @classmethod
    def current(cls) -> Origin | None:
        cause = current_cause.get()
        root = cause.root() if cause else None
        return root if isinstance(root, Origin) else None
