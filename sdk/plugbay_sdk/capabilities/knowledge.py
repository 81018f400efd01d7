"""`ctx.knowledge`: the bot's long-term memory."""

from dataclasses import KW_ONLY
from typing import Annotated

from pydantic import StringConstraints

from plugbay_sdk.capabilities.base import Getter, Json, Operation, arg
from plugbay_sdk.capabilities.proxy import Proxy, method


class KnowledgeSearch(Getter[str], name="knowledge.search", key="content"):
    """Give what the bot knows of a query, as text for a prompt. `chat_id` adds that chat's memories."""

    query: str
    limit: int = 5
    _: KW_ONLY
    mode: str = ""
    chat_id: str = arg(default="", also=("stream_id",))
    person_id: str = ""
    user_id: str = ""
    group_id: str = ""
    time_start: float | str | None = None
    time_end: float | str | None = None
    respect_filter: bool = True


class KnowledgeSave(Operation[Json], name="knowledge.save"):
    """Remember something in one chat, or with `shared` in all. Gives `memory_id`."""

    content: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
    chat_id: str = arg(default="", also=("stream_id",))
    _: KW_ONLY
    person_id: Annotated[str, StringConstraints(max_length=200)] = ""
    shared: bool = False


class KnowledgeProxy(Proxy):
    search = method(KnowledgeSearch)
    save = method(KnowledgeSave)
