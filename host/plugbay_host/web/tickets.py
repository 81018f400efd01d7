"""Secrets that stand for something for a while. Only their digests are kept."""

import hashlib
import secrets
import time
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Issued:
    """The secret is shown this once."""

    token: str
    expires_at: float | None


class Tickets[T]:
    def __init__(self, seconds: float, limit: int) -> None:
        """Past `limit`, the oldest ends early."""
        self._seconds = seconds
        self._limit = limit
        self._held: dict[str, tuple[T, float]] = {}

    def issue(self, value: T) -> Issued:
        if len(self._held) >= self._limit:
            del self._held[next(iter(self._held))]
        token, end = secrets.token_urlsafe(32), time.time() + self._seconds
        self._held[digest_of(token)] = value, end
        return Issued(token, end)

    def get(self, token: str) -> T | None:
        value, end = self._held.get(digest_of(token), (None, 0))
        return value if time.time() < end else None

    def take(self, token: str) -> T | None:
        value = self.get(token)
        self._held.pop(digest_of(token), None)
        return value


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
