"""How many turns run at once, over all chats."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Places:
    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)
        self._holders: set[object] = set()

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        await self._take()
        try:
            yield
        finally:
            self._leave()

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Inside `held`: a turn that waits for a person must not keep other chats waiting."""
        self._leave()
        yield
        await self._take()

    async def _take(self) -> None:
        await self._free.acquire()
        self._holders.add(asyncio.current_task())

    def _leave(self) -> None:
        if (task := asyncio.current_task()) in self._holders:
            self._holders.remove(task)
            self._free.release()
