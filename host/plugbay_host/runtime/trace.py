"""What ran for one message. A trace travels with the message's `Cause`, so other calls pay nothing."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from time import monotonic, time
from typing import Any, Final

from plugbay_host.runtime.cause import current_cause
from plugbay_host.runtime.components import Component

MAX_TRACES: Final = 200
MAX_STEPS: Final = 200
MAX_TEXT: Final = 500


@dataclass(slots=True)
class Step:
    # A component's type, such as HOOK_HANDLER, COMMAND or TOOL; or MODEL.
    type: str
    name: str
    # None for the host's own commands and tools, and for models.
    plugin: str | None
    generation: int | None
    # The hook or the event that it handled, or a model's task.
    point: str | None
    # How many calls through plugins lie between the message and this one.
    depth: int
    start_ms: float
    # None while it runs.
    duration_ms: float | None = None
    error: str | None = None
    # The keys of the payload that it changed.
    changed: tuple[str, ...] = ()
    stopped: bool = False

    def end(self, duration_ms: float, error: str | None) -> None:
        self.duration_ms, self.error = duration_ms, error and error[:MAX_TEXT]


@dataclass(slots=True)
class Trace:
    """It keeps no reference to the message, which may hold pictures."""

    id: int
    message_id: str
    chat_id: str
    platform: str
    group_id: str | None
    user_id: str
    nickname: str
    text: str
    time: float = field(default_factory=time)
    began: float = field(default_factory=monotonic)
    duration_ms: float | None = None
    consumed: bool = False
    # The hook, event or filter at which it was dropped.
    stopped_at: str | None = None
    error: str | None = None
    steps: list[Step] = field(default_factory=list)
    steps_left_out: int = 0

    def begin(self, component: Component, generation: int, depth: int, now: float) -> Step:
        kind, name, plugin_id = component.type, component.name, component.plugin_id
        start_ms = (now - self.began) * 1000
        return self.add(Step(kind, name, plugin_id, generation, component.point, depth, start_ms))

    def add(self, step: Step) -> Step:
        if len(self.steps) < MAX_STEPS:
            self.steps.append(step)
        else:
            self.steps_left_out += 1
        return step

    def finish(self, consumed: bool, error: str | None) -> None:
        """The message has gone its way. Observers and the agent may still add steps."""
        self.duration_ms, self.consumed, self.error = self.elapsed_ms(), consumed, error and error[:MAX_TEXT]

    def elapsed_ms(self) -> float:
        return (monotonic() - self.began) * 1000


class Traces:
    """The latest ones, oldest first."""

    def __init__(self) -> None:
        self.recent: deque[Trace] = deque(maxlen=MAX_TRACES)
        self._ids = count(1)

    def begin(self, message: Mapping[str, Any]) -> Trace:
        info, text = message["message_info"], ""
        user, group = info["user_info"], info.get("group_info")
        for segment in message["raw_message"]:
            text += segment["data"][:MAX_TEXT] if segment["type"] == "text" else f"[{segment['type']}]"
            if len(text) >= MAX_TEXT:
                break
        trace = Trace(
            next(self._ids),
            message["message_id"],
            message["session_id"],
            message["platform"],
            group["group_id"] if group else None,
            user["user_id"],
            user["user_nickname"][:MAX_TEXT],
            text[:MAX_TEXT],
        )
        self.recent.append(trace)
        return trace


def note_change(handler: Component, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Many handlers hand back the payload as they got it, and that is no change."""
    if after != before and (step := _step_of(handler)):
        step.changed = tuple(key for key in before if after.get(key) != before[key])


def note_stop(handler: Component) -> None:
    if step := _step_of(handler):
        step.stopped = True


@contextmanager
def host_step(
    kind: str,
    name: str,
    *,
    point: str | None = None,
    stops: bool = False,
    explain: Callable[[Exception], str] = str,
) -> Iterator[None]:
    """Show some of the host's own work in the current trace, if there is one."""
    cause, error = current_cause.get(), None
    if cause is None or (trace := cause.trace) is None:
        yield
        return
    step = trace.add(Step(kind, name, None, None, point, cause.depth, trace.elapsed_ms(), stopped=stops))
    try:
        yield
    except Exception as failure:
        error = explain(failure)
        raise
    finally:
        step.end(trace.elapsed_ms() - step.start_ms, error)


def _step_of(handler: Component) -> Step | None:
    cause = current_cause.get()
    if cause is None or cause.trace is None or cause.trace.steps_left_out:
        return None
    wanted = handler.plugin_id, handler.type, handler.name, cause.depth
    for step in reversed(cause.trace.steps):
        if (step.plugin, step.type, step.name, step.depth) == wanted:
            return step
    return None
