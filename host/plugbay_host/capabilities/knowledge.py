"""`ctx.knowledge`: the bot's long-term memory."""

import math
from datetime import datetime

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.generation import Generation
from plugbay_host.services.knowledge.index import Scope
from plugbay_host.services.knowledge.memory import Memory
from plugbay_host.store.chats import Chats
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.knowledge import KnowledgeSave, KnowledgeSearch


def provide(capabilities: Capabilities, memory: Memory, chats: Chats) -> None:
    def chat_of(call: KnowledgeSearch) -> str:
        if call.chat_id or not (call.group_id or call.user_id):
            return call.chat_id
        members = (call.group_id, None) if call.group_id else (None, call.user_id)
        named = [chat.id for chat in chats if (chat.group_id, chat.user_id) == members]
        # The same number on two platforms is two different chats.
        return named[0] if len(named) == 1 else ""

    @capabilities.provides(KnowledgeSearch)
    async def search(call: KnowledgeSearch, caller: Generation) -> str:
        if not call.query.strip():
            raise PlugbayError("`query` is empty. Say what to look for.")
        span = _seconds(call.time_start, 0.0), _seconds(call.time_end, math.inf)
        scope = Scope(chat_of(call), call.person_id, *span)
        found = await memory.search(call.query, call.limit, scope, caller.plugin_id)
        return "你知道这些知识: " + "\n".join(found) if found else f"你不太了解有关{call.query}的知识"

    @capabilities.provides(KnowledgeSave)
    async def save(call: KnowledgeSave, caller: Generation) -> Json:
        if bool(call.chat_id) == call.shared:
            raise PlugbayError("Pass either the `chat_id` that it belongs to, or shared=True for every chat.")
        if call.chat_id:
            chats.require(call.chat_id)
        source = f"plugin:{caller.plugin_id}"
        return {"memory_id": await memory.save(call.content, source, call.chat_id, call.person_id)}


def _seconds(moment: float | str | None, default: float) -> float:
    if moment is None or moment == "":
        return default
    try:
        return float(moment)
    except ValueError:
        try:
            return datetime.fromisoformat(str(moment)).timestamp()
        except ValueError:
            raise PlugbayError("`time_start` and `time_end` take Unix seconds or ISO text.") from None
