"""`ctx.send`: each method is a way to write segments."""

from collections.abc import Callable
from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat.fields import BadMessage
from plugbay_host.chat.segments import BYTES, MEDIA, Segment, read_segments
from plugbay_host.chat.service import Chat
from plugbay_host.runtime.generation import Generation
from plugbay_sdk.capabilities.send import (
    SendCommand,
    SendCustom,
    SendEmoji,
    SendForward,
    SendHybrid,
    SendImage,
    SendResult,
    SendText,
)


def provide(capabilities: Capabilities, chat: Chat) -> None:
    def sends[Send: (SendText, SendImage, SendEmoji, SendHybrid, SendForward, SendCommand, SendCustom)](
        declaration: type[Send], write: Callable[[Send], list[Any]], plain_text: str = ""
    ) -> None:
        @capabilities.provides(declaration)
        async def send(call: Send, caller: Generation) -> SendResult:
            sent = await chat.outbound.send(
                call.stream_id,
                read_segments(write(call), "segments"),
                plain_text=call.processed_plain_text or plain_text,
                typing=call.typing,
                set_reply=call.set_reply,
                reply_message_id=call.reply_message_id,
                storage_message=call.storage_message,
                show_log=call.show_log,
                agent_source=call.maisaka_source_kind if call.sync_to_maisaka_history else None,
            )
            if call.sync_to_maisaka_history and chat.agent:
                await chat.agent.note_sent(sent.message)
            return {"sent": True, "message_id": sent.platform_id}

    sends(SendText, lambda call: [_segment("text", call.text)])
    sends(SendImage, lambda call: [_segment("image", call.image_base64)])
    sends(SendEmoji, lambda call: [_segment("emoji", call.emoji_base64)])
    sends(SendCommand, lambda call: [_segment("command", call.command)])
    sends(SendCustom, lambda call: [_segment(call.message_type.strip().lower(), call.content)])
    sends(SendHybrid, lambda call: call.segments)
    sends(SendForward, lambda call: [_forward(call.messages)], "[转发消息]")


def _segment(kind: str, data: Any) -> Segment:
    if kind in MEDIA:
        return {"type": kind, BYTES: data}
    if kind in ("text", "at", "reply") or (kind in ("file", "dict") and isinstance(data, dict)):
        return {"type": kind, "data": data}
    return {"type": "dict", "data": {"type": kind, "data": data}}


def _forward(messages: list[Any]) -> Segment:
    nodes = [
        {
            **node,
            "user_nickname": node.get("nickname") or node.get("user_nickname") or "插件消息",
            "message_id": node.get("message_id") or f"plugin_forward_{index}",
            "content": content,
        }
        for index, node in enumerate(messages)
        if isinstance(node, dict)
        and isinstance(content := node.get("segments") or node.get("content"), list)
        and content
    ]
    if not nodes:
        raise BadMessage("No entry of `messages` has a list of `segments`.")
    return {"type": "forward", "data": nodes}
