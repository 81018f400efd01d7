"""The operator's local chat with the bot."""

from typing import Annotated

from fastapi import APIRouter, Body

from plugbay_host.chat.service import Said
from plugbay_host.store.history import Message
from plugbay_host.web.dependencies import RunningHost
from plugbay_host.web.responses import Json, JsonLines, lines_of

router = APIRouter(prefix="/chat", tags=["chat"])


@router.post("/messages", response_model=Said)
async def say(host: RunningHost, text: Annotated[str, Body(embed=True, min_length=1)]) -> Json:
    """Answers once the message has been handled, with the bot's replies."""
    return Json(await host.chat.say(text))


@router.get("/stream", **lines_of(Message))
async def listen(host: RunningHost) -> JsonLines:
    """What the bot says here at other times, as lines of JSON."""
    return JsonLines(host.chat.listen())
