"""Chat and person ids. Plugins compute these themselves and key their data by them: never change them."""

from functools import lru_cache
from hashlib import md5


def chat_id(
    platform: str, account_id: str | None, scope: str | None, group_id: str | None, user_id: str | None
) -> str:
    parts = [platform]
    if account_id:
        parts.append(f"account:{account_id}")
    if scope:
        parts.append(f"scope:{scope}")
    parts.append(group_id or f"{user_id}_private")
    return _digest("_".join(parts))


def person_id(platform: str, user_id: str) -> str:
    if "-" in platform:
        platform = platform.split("-")[1]
    return _digest(f"{platform}_{user_id}")


# For the chats and authors of messages, which come again. A cache keeps its arguments, however long.
seen_chat_id = lru_cache(maxsize=1024)(chat_id)
seen_person_id = lru_cache(maxsize=1024)(person_id)


def _digest(text: str) -> str:
    return md5(text.encode(), usedforsecurity=False).hexdigest()
