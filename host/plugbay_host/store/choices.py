"""What each chat has chosen: its persona, and the workflows and sources that it subscribes to."""

from plugbay_host.store.database import Database

# A plugin's id, and the id of something that it declares.
Key = tuple[str, str]


class Choices:
    """In memory, since every turn reads them. A change is committed when its method returns."""

    def __init__(self, database: Database) -> None:
        self._database = database
        chosen = database.read_at_start("SELECT chat, plugin, name FROM persona_choices")
        self._personas: dict[str, Key] = {chat: (plugin, name) for chat, plugin, name in chosen}
        self._subscribers: dict[Key, set[str]] = {}
        for plugin, name, chat in database.read_at_start("SELECT plugin, name, chat FROM subscriptions"):
            self._subscribers.setdefault((plugin, name), set()).add(chat)

    def persona(self, chat_id: str) -> Key | None:
        return self._personas.get(chat_id)

    async def choose_persona(self, chat_id: str, persona: Key | None) -> None:
        if persona:
            await self._database.write("REPLACE INTO persona_choices VALUES (?, ?, ?)", (chat_id, *persona))
            self._personas[chat_id] = persona
        else:
            await self._database.write("DELETE FROM persona_choices WHERE chat = ?", (chat_id,))
            self._personas.pop(chat_id, None)

    def subscribers(self, key: Key) -> list[str]:
        return sorted(self._subscribers.get(key, ()))

    async def subscribe(self, key: Key, chat_id: str) -> None:
        await self._database.write("REPLACE INTO subscriptions VALUES (?, ?, ?)", (*key, chat_id))
        self._subscribers.setdefault(key, set()).add(chat_id)

    async def unsubscribe(self, key: Key, chat_id: str) -> None:
        statement = "DELETE FROM subscriptions WHERE plugin = ? AND name = ? AND chat = ?"
        await self._database.write(statement, (*key, chat_id))
        self._subscribers.get(key, set()).discard(chat_id)

    async def purge(self, plugin_id: str) -> None:
        await self._database.write("DELETE FROM persona_choices WHERE plugin = ?", (plugin_id,))
        await self._database.write("DELETE FROM subscriptions WHERE plugin = ?", (plugin_id,))
        self._personas = {chat: key for chat, key in self._personas.items() if key[0] != plugin_id}
        self._subscribers = {key: chats for key, chats in self._subscribers.items() if key[0] != plugin_id}
