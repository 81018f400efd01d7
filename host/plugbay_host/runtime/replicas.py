"""The further runners of a stateless plugin. Each follows the published generation, and shares its calls.

Only the published one is swapped, and runs jobs and services. So a reload rolls: it serves alone while
the old replicas finish their calls and the new ones load.
"""

import asyncio
from typing import Final

import anyio

from plugbay_host.plugins.whereabouts import is_stateless
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.generation import Generation, Owner, Phase
from plugbay_host.runtime.services import Services

_FIRST_RETRY: Final = 0.1
_LONGEST_RETRY: Final = 30.0


class Replicas:
    def __init__(self, plugin_id: str, services: Services, owner: Owner) -> None:
        self._wanted = services.settings.for_plugin(plugin_id).replicas - 1
        self._services = services
        self._owner = owner
        self._leader: Generation | None = None
        self._config: object = None
        self._scopes: list[anyio.CancelScope] = []
        self._keepers: set[asyncio.Task[None]] = set()
        self._leave: dict[Generation, asyncio.Event] = {}

    def follow(self, leader: Generation | None) -> None:
        """Call it whenever the published generation or its config may have changed."""
        config = leader.config if leader else None
        if not self._wanted or (leader is self._leader and config is self._config):
            return
        if self._leader:
            self._leader.replicas.clear()
        while self._scopes:
            self._scopes.pop().cancel()
        self._leader, self._config = leader, config
        if leader is None:
            return
        if obstacle := self._obstacle(leader):
            leader.warn(f"It runs without its replicas, because {obstacle}.")
            return
        for _ in range(self._wanted):
            self._scopes.append(scope := anyio.CancelScope())
            self._keepers.add(task := self._services.background.spawn(self._keep(leader, scope)))
            task.add_done_callback(self._keepers.discard)

    def replace(self, replica: Generation) -> None:
        if leave := self._leave.get(replica):
            leave.set()

    async def stopped(self) -> None:
        if self._keepers and self._leader is None:
            await asyncio.wait(self._keepers)

    def _obstacle(self, leader: Generation) -> str | None:
        if not is_stateless(leader.manifest, self._services.settings):
            return "it is not marked `stateless` in its manifest or in plugbay.toml"
        if any(kind == "MESSAGE_GATEWAY" for kind, _ in leader.components) or leader.manifest.is_adapter:
            return "a gateway must not be live twice"
        return None

    async def _keep(self, leader: Generation, scope: anyio.CancelScope) -> None:
        services, delay = self._services, _FIRST_RETRY
        with scope:
            while True:
                replica = Generation(
                    leader.number,
                    leader.snapshot,
                    services.logs,
                    services.capabilities,
                    self._owner,
                    leader.environment,
                )
                replica.leader, started = leader, anyio.current_time()
                try:
                    await self._serve(replica, leader, scope)
                except lifecycle.FAILURES as error:
                    leader.log(
                        "error", f"A replica is down, and will be replaced: {lifecycle.describe(error)}"
                    )
                finally:
                    with anyio.CancelScope(shield=True):
                        await self._retire(replica, leader)
                was_brief = anyio.current_time() - started < _LONGEST_RETRY and not replica.was_cut_off
                delay = min(delay * 2, _LONGEST_RETRY) if was_brief else _FIRST_RETRY
                await asyncio.sleep(delay)

    async def _serve(self, replica: Generation, leader: Generation, scope: anyio.CancelScope) -> None:
        self._leave[replica] = leave = asyncio.Event()
        await lifecycle.prepare(replica, leader.config_on_disk, self._services)
        await lifecycle.load(replica, self._services.settings.runtime.load_timeout, "load_timeout")
        if not scope.cancel_called:
            leader.replicas.append(replica)
        await leave.wait()
        if replica.phase is Phase.ENDED:
            raise replica.death()

    async def _retire(self, replica: Generation, leader: Generation) -> None:
        del self._leave[replica]
        if replica in leader.replicas:
            leader.replicas.remove(replica)
        limit = self._services.settings.runtime.unload_timeout
        if was_loaded := replica.phase is Phase.LOADED:
            with anyio.move_on_after(None if self._leader else limit):
                await replica.until(lambda: not replica.running_calls(parked_too=True))
            await lifecycle.unload(replica, limit)
        await replica.end(gracefully=was_loaded)
