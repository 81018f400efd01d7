"""Getting what one plugin needs, such as its environment: with progress, and a way to give up."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.environments import Environment, Environments
from plugbay_host.plugins.snapshot import Snapshot


class Provision:
    def __init__(self, environments: Environments, log: Callable[[str, str], None]) -> None:
        # The step under way, during an install or a build.
        self.progress: str | None = None
        self._environments = environments
        self._log = log
        self._running = anyio.CancelScope()

    async def environment_for(self, snapshot: Snapshot) -> Environment | None:
        return await self.run("the install of its packages", partial(self._environments.provide, snapshot))

    async def run[T](self, what: str, work: Callable[[Callable[[str], None]], Awaitable[T]]) -> T:
        try:
            with anyio.CancelScope() as self._running:
                return await work(self._advance)
        finally:
            self.progress = None
        raise PlugbayError(f"{what} was interrupted by a stop or a crash")

    def give_up(self) -> None:
        """An install can take minutes, and a stop or a restart must not wait for it."""
        if self.progress:
            self._running.cancel()

    def _advance(self, step: str) -> None:
        self.progress = step
        self._log("info", step)
