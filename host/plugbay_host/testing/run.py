"""One test's host, and all that it has said and logged. Everything here runs on the host's event loop."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

import anyio

from plugbay_host.chat.handling import Journey
from plugbay_host.chat.local import operator_message
from plugbay_host.home import Home
from plugbay_host.host import Host
from plugbay_host.logs import LogEntry
from plugbay_host.runtime.launchers import Launcher
from plugbay_host.store.history import Message
from plugbay_host.testing.model import ScriptedModel

# A handler that is still running after this long is taken to be waiting for the test.
_SETTLE_SECONDS = 5.0
# For what is already on its way from one task to another.
_LOOP_TURNS = 5


class Run:
    def __init__(self, home: Home, launcher: Launcher, model: ScriptedModel, *, agent: bool) -> None:
        self.host = Host(
            home.root,
            watch=False,
            agent=agent,
            on_unconsumed=self._hear,
            launcher=launcher,
            model_client=model,
        )
        self.log: list[LogEntry] = []
        self.sent: list[Message] = []
        self.unread: deque[Message] = deque()
        self.inbound: deque[Message] = deque()
        self._news = asyncio.Event()

    @asynccontextmanager
    async def running(self, plugin_ids: Sequence[str]) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            logs = [await stack.enter_async_context(self.host.logs.follow(each)) for each in plugin_ids]
            # These end when the host closes its logs, and so include what `on_unload` says.
            readers = [asyncio.create_task(self._read_log(entries)) for entries in logs]
            async with self.host, self.host.chat.listen() as messages:
                listener = asyncio.create_task(self._listen(messages))
                try:
                    for plugin in self.host.fleet.plugins.values():
                        await plugin.settled()
                    yield
                finally:
                    listener.cancel()
            await asyncio.gather(*readers)

    async def say(self, text: str, user: str | None, group: str | None) -> Journey:
        message = operator_message(text)
        info = message["message_info"]
        if user is not None:
            info["user_info"] |= {"user_id": user, "user_nickname": user}
        if group is not None:
            info["group_info"] = {"group_id": group, "group_name": group}
        # Having a list for its replies is what makes a message the operator's.
        journey = Journey(message, replies=[] if user is None else None)
        await self.host.chat.inbound.say(journey)
        self.sent += journey.replies or ()
        return journey

    async def settle(self) -> None:
        """Wait for the handlers that nobody else waits for: observers, listeners and `on_config_update`."""
        with anyio.move_on_after(_SETTLE_SECONDS):
            while True:
                for _ in range(_LOOP_TURNS):
                    await asyncio.sleep(0)
                generations = (plugin.current for plugin in self.host.fleet.plugins.values())
                busy = next((each for each in generations if each and each.running_calls()), None)
                if busy is None:
                    return
                await busy.until(lambda: not busy.running_calls())  # noqa: B023

    async def until[T](self, find: Callable[[], T | None], timeout: float) -> T | None:
        with anyio.move_on_after(timeout):
            while (found := find()) is None:
                await self._news.wait()
            return found
        return None

    def logged(self, pattern: str, start: int) -> tuple[int, re.Match[str]] | None:
        found = (
            (index, re.search(pattern, self.log[index]["event"])) for index in range(start, len(self.log))
        )
        return next(((index, match) for index, match in found if match), None)

    async def _read_log(self, entries: AsyncIterator[LogEntry]) -> None:
        async for entry in entries:
            self.log.append(entry)
            self._announce()

    async def _listen(self, messages: AsyncIterator[Message]) -> None:
        async for message in messages:
            self.sent.append(message)
            self.unread.append(message)
            self._announce()

    async def _hear(self, message: Message) -> None:
        if message["platform"] != "local":
            self.inbound.append(message)
            self._announce()

    def _announce(self) -> None:
        self._news.set()
        self._news.clear()
