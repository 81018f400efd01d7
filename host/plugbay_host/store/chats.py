"""The chats that the bot has seen or opened."""

from collections.abc import Iterator
from typing import NamedTuple

from plugbay_host.errors import PlugbayError
from plugbay_host.store.database import Database

# "Last seen" times are written this coarsely, which spares a write on most messages.
SEEN_RESOLUTION_SECONDS = 60.0


class ChatRecord(NamedTuple):
    """A group, or a private chat with one user. Plugins call it a stream or a session."""

    id: str
    platform: str
    account_id: str | None = None
    scope: str | None = None
    group_id: str | None = None
    group_name: str | None = None
    user_id: str | None = None
    user_nickname: str | None = None
    user_cardname: str | None = None
    created: float = 0.0
    last_active: float = 0.0


_NAMES = slice(ChatRecord._fields.index("created"))
# Not REPLACE, which would change the row id that plugins see.
_COLUMNS = ChatRecord._fields
_UPSERT = (
    f"INSERT INTO chats VALUES ({', '.join('?' * len(_COLUMNS))}) ON CONFLICT (id) DO UPDATE SET "
    + ", ".join(f"{column} = excluded.{column}" for column in _COLUMNS[1:])
)


class Chats:
    """Every chat, in memory: each send looks one up."""

    def __init__(self, database: Database) -> None:
        self._database = database
        rows = database.read_at_start("SELECT * FROM chats ORDER BY created")
        self._chats = {row[0]: ChatRecord(*row) for row in rows}

    def __iter__(self) -> Iterator[ChatRecord]:
        return iter(self._chats.values())

    def get(self, chat_id: str) -> ChatRecord | None:
        return self._chats.get(chat_id)

    def require(self, chat_id: str, failure: type[PlugbayError] = PlugbayError) -> ChatRecord:
        if chat := self._chats.get(chat_id):
            return chat
        raise failure(
            f"There is no chat {chat_id[:80]!r}. Use a message's `stream_id`, or ctx.chat.open_session()."
        )

    def see(self, chat: ChatRecord, now: float) -> ChatRecord:
        """Create or update a chat. A group keeps its name when a message does not repeat it."""
        known = self._chats.get(chat.id)
        if known and known.group_name and not chat.group_name:
            chat = chat._replace(group_name=known.group_name)
        if known and known[_NAMES] == chat[_NAMES] and now - known.last_active < SEEN_RESOLUTION_SECONDS:
            return known
        chat = self._chats[chat.id] = chat._replace(created=known.created if known else now, last_active=now)
        self._database.defer(_UPSERT, chat)
        return chat
