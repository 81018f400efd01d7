"""Decides which worker runs a generation. To the runtime, this is one more launcher."""

import asyncio
import shlex
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from typing import Self

import anyio

from plugbay_host.cluster.broker import Broker
from plugbay_host.cluster.credentials import Credentials
from plugbay_host.cluster.remote_runner import RemoteRunner
from plugbay_host.cluster.roster import FENCE, Member, Roster
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.discovery import discover
from plugbay_host.plugins.manifest import PYTHON, Manifest
from plugbay_host.plugins.whereabouts import Register, Whereabouts, is_stateless, misplacement
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.kinds.start import Start
from plugbay_host.runtime.launchers import Launch
from plugbay_host.runtime.loading import MustNotRun
from plugbay_host.runtime.plugin import Plugin
from plugbay_host.runtime.services import Services
from plugbay_host.runtime.status import State


class Cluster:
    def __init__(self, services: Services, plugins: Mapping[str, Plugin]) -> None:
        self._home = services.home
        self._settings = services.settings
        self._plugins = plugins
        self._register = Register(services.home)
        self._lease = services.settings.cluster.lease
        self._background = Background()
        self._roster = Roster(self._lease, self._roster_changed, self._evacuate)
        self._changed = asyncio.Event()
        self._runners: set[RemoteRunner] = set()
        self._placed: set[str] = set()
        # The plugins whose holders this host has recorded.
        self._held: set[str] = set()
        self._open = False
        self._started = monotonic()

    async def __aenter__(self) -> Self:
        """A broker that is merely down does not keep the host from starting."""
        cluster = self._settings.cluster
        if cluster.nats:
            broker = Broker(cluster.nats, Credentials.of(self._home), cluster.insecure)
            self._background.spawn(broker.stay_connected(await broker.try_to_connect(), self._roster.attend))
        try:
            await self._await_homecomings()
        except BaseException:
            await self.__aexit__()
            raise
        self._open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        ended = self._held - {runner.generation.plugin_id for runner in self._runners}
        self._roster.close()
        with anyio.move_on_after(1, shield=True):
            await asyncio.to_thread(self._release_holders, ended)
        await self._background.__aexit__()

    def takes(self, manifest: Manifest) -> bool:
        placed = bool(self._settings.for_plugin(manifest.id).worker)
        if is_stateless(manifest, self._settings):
            return placed
        if self._register.get(manifest.id).keeper:
            return True
        if placed and self._has_files_here(manifest):
            self._note(manifest.id, "It stays on the host, where its files are.")
            return False
        return placed

    async def launch(self, start: Start) -> Launch:
        generation, manifest = start.generation, start.generation.manifest
        if manifest.kinds[0] != PYTHON:
            raise PlugbayError("only Python plugins run on workers. Remove its `worker` from plugbay.toml")
        if manifest.locality == "local-only":
            raise PlugbayError(misplacement(manifest, self._settings) or "it is local-only, and on a worker")
        self._placed.add(manifest.id)
        known = await asyncio.to_thread(self._register.get, manifest.id)
        stateless = is_stateless(manifest, self._settings)
        # A worker's home is locked, so one that has the plugin's disk is alone with it.
        if (stateless or not known.disk) and self._settings.cluster.nats:
            await self._outlast_earlier_lease(known)
        member = await self._find(start, Whereabouts() if stateless else known)
        generation.remote = runner = RemoteRunner(member, start)
        self._runners.add(runner)
        generation.resources.callback(self._runners.discard, runner)
        generation.resources.callback(runner.release)
        await runner.prepare()
        if generation.number and not generation.leader:  # Before any of its code can write a file.
            files = {} if stateless else {"keeper": member.name, "disk": member.join.disk}
            holders = {
                each.member.join.process for each in self._runners if each.generation.plugin_id == manifest.id
            }
            now = known.model_copy(update={"holders": holders, "lease": self._lease, **files})
            self._held.add(manifest.id)
            if now != known:
                await asyncio.to_thread(self._register.save, manifest.id, now)
        elsewhere = self._settings.for_plugin(manifest.id).worker not in member.labels
        self._note(manifest.id, f"It stays on {member.name}, where its files are." if elsewhere else None)
        return runner

    async def _await_homecomings(self) -> None:
        """A plugin that now runs on the host must not also be live on the worker that had it."""
        found = await asyncio.to_thread(discover, self._home)
        for plugin_id in self._register.plugin_ids():
            with suppress(PlugbayError):  # Its own start reports that.
                known = self._register.get(plugin_id)
                if plugin_id in found and (manifest := found[plugin_id].manifest):
                    is_away = self.takes(manifest)
                else:  # Its last good version may still run.
                    is_away = bool(known.keeper or self._settings.for_plugin(plugin_id).worker)
                if known.holders and not is_away:
                    await self._outlast_earlier_lease(known)
                    if known.keeper:
                        self._register.save(plugin_id, known.without_holders())
                    else:
                        await self._register.purge(plugin_id)

    def _release_holders(self, plugin_ids: set[str]) -> None:
        """The next host need not outwait runners that are known to be gone."""
        for plugin_id in plugin_ids:
            with suppress(PlugbayError, OSError):
                if (known := self._register.get(plugin_id)).holders:
                    self._register.save(plugin_id, known.without_holders())

    async def _outlast_earlier_lease(self, known: Whereabouts) -> None:
        """A worker that is cut off may still run what an earlier host gave it, on that host's terms.

        A process joins only once it has no runner. Its name proves nothing, as another machine may have it.
        """
        with anyio.move_on_after(self._started + known.lease * FENCE - monotonic()):
            while not known.holders <= self._roster.processes:
                await self._changed.wait()

    async def _find(self, start: Start, known: Whereabouts) -> Member:
        generation = start.generation
        with anyio.move_on_after(self._lease if start.alone and self._settings.cluster.nats else 0):
            while not (self._choose(generation, known) or self._is_here(known.keeper)):
                await self._changed.wait()
        if member := self._choose(generation, known):
            return member
        why = self._why_not(generation.plugin_id, known)
        raise MustNotRun(State.FAILED, why) if start.alone else PlugbayError(why)

    def _is_here(self, name: str | None) -> bool:
        return name in self._roster.members and self._roster.members[name].is_available

    def _choose(self, generation: Generation, known: Whereabouts) -> Member | None:
        def suits(member: Member) -> bool:
            if known.keeper:
                return member.name == known.keeper and known.disk in (None, member.join.disk)
            return self._settings.for_plugin(generation.plugin_id).worker in member.labels

        def load(member: Member) -> tuple[int, int, str]:
            there = [runner.generation for runner in self._runners if runner.member is member]
            others = sum(each.plugin_id != generation.plugin_id for each in there)
            return self._twins(generation, member), others, member.name

        members = self._roster.members.values()
        return min((each for each in members if each.is_available and suits(each)), key=load, default=None)

    def _twins(self, generation: Generation, member: Member) -> int:
        """How many other runners of this generation the worker has."""
        there = (runner.generation for runner in self._runners if runner.member is member)
        first = generation.leader or generation
        return sum(each is not generation and (each.leader or each) is first for each in there)

    def _spread_replicas(self) -> None:
        """Replicas that had to share a worker move apart when another joins."""
        for runner in self._runners:
            replica = runner.generation
            best = self._choose(replica, Whereabouts()) if replica.leader else None
            if best and self._twins(replica, best) < self._twins(replica, runner.member):
                self._relocate(replica)

    def _why_not(self, plugin_id: str, known: Whereabouts) -> str:
        label = self._settings.for_plugin(plugin_id).worker
        what = (
            f"Its files are on the worker {known.keeper!r}" if known.keeper else f"It is placed on {label!r}"
        )
        if not self._settings.cluster.nats:
            return f"{what}, and the host has no broker. Run it with --nats URL."
        if self._is_here(known.keeper):
            return f"{what}, which has come back without them. Restore its data. {_if_moved(plugin_id)}"
        return f"{what}, and no such worker is connected. It starts when one joins."

    def _has_files_here(self, manifest: Manifest) -> bool:
        shared = [self._home.plugins / "data"] if manifest.is_adapter else []
        folders = [self._home.data_dir(manifest.id), *shared]
        return any(not path.is_dir() for folder in folders for path in folder.rglob("*"))

    def _note(self, plugin_id: str, text: str | None) -> None:
        if plugin := self._plugins.get(plugin_id):
            plugin.placement_warning = text and f"{text} {_if_moved(plugin_id)}"

    def _roster_changed(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
        for plugin_id in self._placed if self._open else ():
            # One that is starting may be about to fail for want of this very worker.
            if (plugin := self._plugins.get(plugin_id)) and plugin.state in (State.FAILED, State.STARTING):
                plugin.start()
        self._spread_replicas()

    def _evacuate(self, member: Member) -> None:
        for runner in self._runners:
            if runner.member is member:
                self._relocate(runner.generation)

    def _relocate(self, generation: Generation) -> None:
        if plugin := self._plugins.get(generation.plugin_id):
            plugin.relocate(generation)


def _if_moved(plugin_id: str) -> str:
    return f"If you copy them elsewhere, say so with `plugbay cluster moved {shlex.quote(plugin_id)} WORKER`."
