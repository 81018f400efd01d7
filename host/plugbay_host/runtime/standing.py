"""A plugin's state and the reason for it."""

import asyncio
from collections.abc import Callable

from plugbay_host.logs import PluginLogs
from plugbay_host.runtime.status import State
from plugbay_host.store.plugins import PluginRecord


class Standing:
    def __init__(self, record: PluginRecord, logs: PluginLogs, on_change: Callable[[], None]) -> None:
        self.state = State.STARTING
        self.error: str | None = None
        self._record = record
        self._logs = logs
        self._on_change = on_change
        self._settled = asyncio.Event()

    def become(self, state: State, error: str | None = None) -> None:
        self.state, self.error = state, error
        if state is State.STARTING:
            self._settled.clear()
        else:
            self._settled.set()
        self._on_change()

    async def settled(self) -> None:
        while self.state is State.STARTING:
            await self._settled.wait()

    def report(self, error: str) -> None:
        self.error = error
        self.log("error", error)

    def log(self, level: str, text: str) -> None:
        record = self._record
        # Every log line already starts with the id.
        text = text.replace(f"{record.id} failed to load", "Failed to load", 1)
        self._logs.write(record.id, record.generation, level, "host", text)
