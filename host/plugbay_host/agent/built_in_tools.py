"""The host's own services as tools. Each is offered only once it has something in it."""

from typing import Any

from plugbay_host.chat.outbound import Outbound
from plugbay_host.chat.segments import BYTES, read_segment
from plugbay_host.errors import PlugbayError
from plugbay_host.routing.tools import Requester, Tools
from plugbay_host.services.back_ends import BackEnds
from plugbay_host.services.knowledge.index import Scope

MEMORY_RESULTS = 5


def add_built_in_tools(tools: Tools, back_ends: BackEnds, outbound: Outbound) -> None:
    memory, stickers = back_ends.memory, back_ends.stickers

    async def search_memory(arguments: dict[str, Any], requester: Requester) -> str:
        scope = Scope(requester.context().get("chat_id", ""))
        return (
            "\n\n".join(await memory.search(arguments["query"], MEMORY_RESULTS, scope)) or "Nothing is known."
        )

    async def send_emoji(arguments: dict[str, Any], requester: Requester) -> str:
        chat_id = requester.context()["chat_id"]
        sticker = await stickers.select(chat_id, arguments["emotion"])
        if not (encoded := (await stickers.encoded([sticker])).get(sticker)):
            raise PlugbayError("That sticker's file is gone.")
        await outbound.send(chat_id, [read_segment({"type": "emoji", BYTES: encoded}, "sticker")])
        return f"Sent a sticker: {sticker.description}"

    tools.add(
        "search_memory",
        "Look something up in your documents and long-term memory.",
        _one_text("query", "What to look for."),
        search_memory,
        usable=lambda _: memory.is_in_use,
    )
    tools.add(
        "send_emoji",
        "Send a sticker to the chat.",
        _one_text("emotion", "What it should express, in the language of the chat."),
        send_emoji,
        usable=lambda requester: bool(requester.chat and stickers.all()),
    )


def _one_text(name: str, description: str) -> dict[str, Any]:
    parameter = {"type": "string", "description": description}
    return {"type": "object", "properties": {name: parameter}, "required": [name]}
