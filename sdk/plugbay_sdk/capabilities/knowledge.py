"""`ctx.knowledge`: the bot's long-term memory."""

from dataclasses import KW_ONLY

from plugbay_sdk.capabilities.base import Getter
from plugbay_sdk.capabilities.proxy import Proxy, method


class KnowledgeSearch(Getter[str], name="knowledge.search", key="content"):
    """Give what the bot knows of a query, as text for a prompt."""

    query: str
    limit: int = 5
    _: KW_ONLY
    mode: str = ""
    chat_id: str = ""
    person_id: str = ""
    user_id: str = ""
    group_id: str = ""
    time_start: float | str | None = None
    time_end: float | str | None = None
    respect_filter: bool = True


class KnowledgeProxy(Proxy):
    search = method(KnowledgeSearch)
