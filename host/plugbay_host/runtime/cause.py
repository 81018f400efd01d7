"""Why the host is doing what it is doing: the chain of plugins that wait for the current task."""

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plugbay_host.runtime.generation import Generation
    from plugbay_host.runtime.trace import Trace


@dataclass(slots=True, eq=False)
class Cause:
    """`generation` asked the host for something while handling our call `call_id`, if any."""

    generation: Generation | None
    call_id: int | None
    parent: Cause | None
    depth: int
    # Of the message that all this is for, if there is one.
    trace: Trace | None = None

    def waiting(self) -> Iterator[tuple[Generation, int | None]]:
        """Each generation in the chain, with its call that is still running, if there is one."""
        link: Cause | None = self
        while link and link.generation:
            yield link.generation, link.call_id if link.generation.is_running(link.call_id) else None
            link = link.parent

    def root(self) -> Cause:
        link = self
        while link.parent:
            link = link.parent
        return link

    def detached(self) -> Cause:
        return Cause(None, None, None, self.depth, self.trace)


current_cause: ContextVar[Cause | None] = ContextVar("current_cause", default=None)
