"""Recent messages, and what ran for each."""

from dataclasses import dataclass, fields
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query

from plugbay_host.runtime.trace import MAX_TRACES, Step, Trace
from plugbay_host.web.dependencies import RunningHost
from plugbay_host.web.responses import Json

router = APIRouter(prefix="/traces", tags=["chat"])


@dataclass(frozen=True, slots=True)
class TracedMessage:
    id: int
    time: float
    message_id: str
    chat_id: str
    platform: str
    group_id: str | None
    user_id: str
    nickname: str
    # The start of it, as it arrived.
    text: str
    # None while it is on its way.
    duration_ms: float | None
    consumed: bool
    stopped_at: str | None
    error: str | None


@dataclass(frozen=True, slots=True)
class MessageTrace(TracedMessage):
    steps: list[Step]
    steps_left_out: int


@router.get("", response_model=list[TracedMessage])
async def recent_messages(
    host: RunningHost,
    count: Annotated[int, Query(ge=0, le=MAX_TRACES)] = 50,
    chat: str | None = None,
    plugin: Annotated[str | None, Query(description="Only those for which this plugin ran")] = None,
) -> Json:
    """Newest first."""
    wanted = (
        _shown(trace, TracedMessage)
        for trace in reversed(host.chat.handling.traces.recent)
        if chat in (None, trace.chat_id) and (plugin is None or any(s.plugin == plugin for s in trace.steps))
    )
    return Json(list(islice(wanted, count)))


@router.get("/{trace}", response_model=MessageTrace)
async def show_trace(host: RunningHost, trace: int) -> Json:
    for each in host.chat.handling.traces.recent:
        if each.id == trace:
            return Json(_shown(each, MessageTrace))
    raise HTTPException(404, f"There is no such trace. Those of the last {MAX_TRACES} messages are kept.")


def _shown(trace: Trace, shape: type[TracedMessage]) -> dict[str, Any]:
    return {field.name: getattr(trace, field.name) for field in fields(shape)}
