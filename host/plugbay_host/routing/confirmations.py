"""Tool calls that wait for an operator's yes or no."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field
from typing import Any, Final

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.logs import get_logger

MAX_WAITING: Final = 100

log = get_logger()


@dataclass(frozen=True, slots=True)
class Confirmation:
    plugin_id: str
    tool: str
    arguments: dict[str, Any]
    chat_id: str | None
    user_id: str | None
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    asked_at: float = field(default_factory=time.time)


class Confirmations:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._waiting: dict[str, tuple[Confirmation, asyncio.Future[bool]]] = {}
        self._closed = False

    def waiting(self) -> list[Confirmation]:
        return [asked for asked, answer in self._waiting.values() if not answer.done()]

    def answer(self, confirmation_id: str, allow: bool) -> Confirmation:
        asked, answer = self._waiting.get(confirmation_id, (None, None))
        if asked is None or answer is None or answer.done():
            raise PlugbayError(
                f"No call waits under the id {confirmation_id!r}: it was answered or has timed out. "
                "`plugbay confirm` lists those that wait."
            )
        answer.set_result(allow)
        return asked

    def close(self) -> None:
        """Decline every call, now and later: once the host is stopping, nobody can answer."""
        self._closed = True
        for asked in self.waiting():
            self.answer(asked.id, allow=False)

    async def ask(self, asked: Confirmation) -> str | None:
        """None if an operator allows the call; otherwise why it may not run."""
        if self._closed or len(self._waiting) >= MAX_WAITING:
            return "This tool needs an operator's confirmation, and none can be asked now."
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[asked.id] = asked, answer
        log.warning(
            f"A call to {asked.tool!r} waits for you. `plugbay confirm` shows it; "
            f"`plugbay confirm {asked.id}` allows it.",
            plugin=asked.plugin_id,
        )
        try:
            with anyio.move_on_after(self._timeout):
                return None if await answer else "An operator declined this call."
            return "This tool needs an operator's confirmation, and none came in time."
        finally:
            del self._waiting[asked.id]
