"""`ctx.maisaka`: the agent's context, proactive turns and persona."""

import time
from typing import Any

from plugbay_host.agent.context import Entry
from plugbay_host.agent.conversation import Intent
from plugbay_host.agent.framing import frame
from plugbay_host.agent.pictures import picture_hashes
from plugbay_host.agent.replyer import Brief
from plugbay_host.agent.service import Agent
from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat.plain_text import outbound_text
from plugbay_host.chat.segments import BYTES, MEDIA, Segment, read_segments
from plugbay_host.errors import PlugbayError
from plugbay_host.models import items
from plugbay_host.runtime.generation import Generation
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.maisaka import (
    MaisakaContextAppend,
    MaisakaContextResolveImage,
    MaisakaProactiveTrigger,
    MaisakaReplyGenerate,
)

_BYTES_KEYS = (BYTES, "base64", "image_base64", "emoji_base64")


def provide(capabilities: Capabilities, agent: Agent) -> None:
    attachments = agent.chat.attachments

    @capabilities.provides(MaisakaContextAppend)
    async def append(call: MaisakaContextAppend, caller: Generation) -> Json:
        segments = read_segments([_in_usual_form(each) for each in call.segments], "segments")
        text = call.visible_text or outbound_text(segments)
        if not text:
            raise PlugbayError("There is nothing to add. Give `segments` or `visible_text`.")
        if call.replyable and not (call.message_id and call.user_info):
            raise PlugbayError("`replyable=True` needs `message_id` and `user_info`.")
        source = call.source_kind or f"plugin:{caller.plugin_id}"
        await attachments.keep(segments)
        entry = Entry(
            [items.message("user", _framed(call, segments, source))],
            call.message_id if call.replyable else "",
            {call.message_id: picture_hashes(segments)},
        )
        return {
            "index": agent.remember(call.stream_id, entry),
            "stream_id": call.stream_id,
            "visible_text": text,
            "source_kind": source,
            "replyable": call.replyable,
        }

    @capabilities.provides(MaisakaContextResolveImage)
    async def resolve_image(call: MaisakaContextResolveImage, caller: Generation) -> Json:
        hashes = agent.context_of(call.stream_id).pictures(call.source_id)
        if not 0 <= call.index < len(hashes):
            raise PlugbayError(
                f"The context holds {len(hashes)} pictures from {call.source_id[:80]!r}, "
                f"and none at index {call.index}. Use the id of a recent message or tool call."
            )
        segment = {"type": "image", "hash": hashes[call.index]}
        await attachments.load([segment])
        if BYTES not in segment:
            raise PlugbayError("That picture's bytes are not stored.")
        return {"image": {BYTES: segment[BYTES], "binary_hash": segment["hash"]}}

    @capabilities.provides(MaisakaProactiveTrigger)
    async def trigger(call: MaisakaProactiveTrigger, caller: Generation) -> Json:
        if not call.intent.strip():
            raise PlugbayError("`intent` is blank. Say what the bot should speak about.")
        intent = Intent(caller.plugin_id, call.intent, call.reason, call.priority, call.metadata or {})
        agent.propose(call.stream_id, intent)
        return {"stream_id": call.stream_id, "task_id": intent.task_id, "queued": True}

    @capabilities.provides(MaisakaReplyGenerate)
    async def generate(call: MaisakaReplyGenerate, caller: Generation) -> Json:
        notes = {"reply_reference": call.reference}
        brief = Brief(notes=notes, instructions=[call.format_instruction], model=call.model_name)
        if not (text := await agent.write(call.stream_id, brief, caller.plugin_id)):
            raise PlugbayError("The model wrote nothing, or a hook took its text away.")
        return {"text": text, "selected_expression_ids": []}


def _in_usual_form(segment: Any) -> Any:
    if not isinstance(segment, dict):
        return segment
    if segment.get("type") not in MEDIA:
        return {"data": segment.get("content")} | segment
    encoded = next(filter(None, map(segment.get, _BYTES_KEYS)), None)
    return {"data": segment.get("content"), **segment, BYTES: encoded} if encoded else segment


def _framed(call: MaisakaContextAppend, segments: list[Segment], source: str) -> str:
    # Plugins give the substance in either place, and a caption in the other.
    words = outbound_text(segments)
    text = call.visible_text if words in call.visible_text else f"{call.visible_text}\n{words}".strip()
    if not call.replyable or not (user := call.user_info):
        return frame("context", text, source=source, id=call.message_id)
    name = user.get("user_nickname") or user.get("user_id")
    return frame("message", text, msg_id=call.message_id, time=time.strftime("%H:%M:%S"), user=name)
