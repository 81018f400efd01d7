"""`ctx.maisaka`: the chat agent."""

from dataclasses import KW_ONLY
from typing import Any

from plugbay_sdk.capabilities.base import Json, Operation, arg
from plugbay_sdk.capabilities.proxy import Proxy, RpcCallFn, method


class MaisakaContextAppend(Operation[Json], name="maisaka.context.append"):
    """Add to the agent's live context. Nothing is sent, stored or triggered."""

    stream_id: str = arg(also=("chat_id",))
    segments: list[Any] = arg()
    _: KW_ONLY
    visible_text: str = ""
    source_kind: str = ""
    message_id: str = ""
    replyable: bool = False
    user_info: Json | None = None


class MaisakaContextResolveImage(Operation[Json], name="maisaka.context.resolve_image"):
    """Give an `image` from the agent's live context."""

    stream_id: str
    source_id: str
    index: int = 0


class MaisakaProactiveTrigger(Operation[Json], name="maisaka.proactive.trigger"):
    """Give the agent a turn with an intent. It may stay silent."""

    stream_id: str = arg(also=("chat_id", "session_id"))
    intent: str = arg(also=("prompt", "text"))
    _: KW_ONLY
    reason: str = ""
    priority: str = ""
    metadata: Json | None = None


class MaisakaReplyGenerate(Operation[Json], name="maisaka.reply.generate"):
    """Write `text` in the bot's persona, without sending it."""

    stream_id: str
    reference: str
    _: KW_ONLY
    format_instruction: str = ""
    model_name: str = ""


class ContextProxy(Proxy):
    append = method(MaisakaContextAppend)
    resolve_image = method(MaisakaContextResolveImage)


class ProactiveProxy(Proxy):
    trigger = method(MaisakaProactiveTrigger)


class ReplyProxy(Proxy):
    generate = method(MaisakaReplyGenerate)


class MaisakaProxy(Proxy):
    append_context = method(MaisakaContextAppend)
    trigger_proactive = method(MaisakaProactiveTrigger)

    def __init__(self, rpc_call: RpcCallFn) -> None:
        super().__init__(rpc_call)
        self.context = ContextProxy(rpc_call)
        self.proactive = ProactiveProxy(rpc_call)
        self.reply = ReplyProxy(rpc_call)
