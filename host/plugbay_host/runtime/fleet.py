"""All the plugins of a home, kept in step with its folders and with each other's dependencies."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from plugbay_host.errors import PlugbayError, UnknownPlugin
from plugbay_host.plugins.discovery import Found, discover, is_plugin_folder
from plugbay_host.plugins.environments import Environment
from plugbay_host.plugins.manifest import Manifest
from plugbay_host.plugins.order import load_order
from plugbay_host.plugins.snapshot import Snapshot
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.configuration import ConfigData
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.history import History
from plugbay_host.runtime.loading import MustNotRun
from plugbay_host.runtime.permits import Permits
from plugbay_host.runtime.plugin import Plugin
from plugbay_host.runtime.services import Services
from plugbay_host.runtime.startup import allow_open_files, wait_for_start
from plugbay_host.runtime.status import State
from plugbay_sdk.wording import suggest


class Fleet:
    def __init__(self, services: Services, plugins: dict[str, Plugin]) -> None:
        """`plugins` is filled here and read by routing."""
        self.plugins = plugins
        self._services = services
        self._scanning = asyncio.Lock()
        self._closing = False
        self._reserved: set[Path] = set()
        self.permits = Permits(self, services)

    def __getitem__(self, plugin_id: str) -> Plugin:
        if plugin := self.plugins.get(plugin_id):
            return plugin
        by_folder = [plugin.id for plugin in self.plugins.values() if plugin.found.folder.name == plugin_id]
        hint = suggest(by_folder[0] if by_folder else plugin_id, self.plugins, "`plugbay status` lists them.")
        raise UnknownPlugin(f"No plugin has the id {plugin_id!r}. {hint}")

    async def start(self) -> None:
        """Start every plugin, each as soon as its dependencies serve, and wait for all but slow installs."""
        await self.scan()
        for record in self._services.records.all():
            if record.folder and record.id not in self.plugins:
                await History(record.id, Path(record.folder), self._services).forget()
        await wait_for_start(self.plugins, self._services.settings.packages.start_wait)
        self._services.background.spawn(self._services.environments.collect())

    async def scan(self) -> None:
        """Start plugins whose folders are new, and stop those whose folders are gone."""
        async with self._scanning:
            listing = await self.listing()
            for plugin in list(self.plugins.values()):
                if plugin.found.folder in self._reserved:
                    continue
                found = listing.get(plugin.id)
                if found is None or found.folder != plugin.found.folder:
                    await self.remove(plugin)
                elif found != plugin.found:
                    needs_another_try = found.error != plugin.found.error
                    plugin.found = found
                    if needs_another_try:
                        plugin.source_changed(set())
            await self._release_ids()
            added = set() if self._closing else listing.keys() - self.plugins.keys()
            for plugin_id in sorted(added):
                if listing[plugin_id].folder not in self._reserved:
                    self.add(listing[plugin_id]).start()

    async def reload(self, plugin_id: str) -> None:
        plugin = self.plugins.get(plugin_id)
        if plugin is None or plugin.found.error:
            await self.scan()
        await self[plugin_id].reload()

    async def inspect(
        self, snapshot: Snapshot, config: ConfigData, environment: Environment | None = None
    ) -> Generation:
        """Prepare a generation only to see what it declares. It has ended when it is returned."""
        async with self.inspecting(snapshot, environment) as generation:
            await lifecycle.prepare(generation, config, self._services)
        return generation

    @asynccontextmanager
    async def inspecting(
        self, snapshot: Snapshot, environment: Environment | None = None
    ) -> AsyncIterator[Generation]:
        """A generation to prepare and question, which never serves."""
        services = self._services
        if environment is None and services.placement_of(snapshot.manifest) is None:
            environment = await services.environments.provide(snapshot)
        generation = Generation(0, snapshot, services.logs, services.capabilities, None, environment)
        try:
            yield generation
        finally:
            await generation.end()

    async def close(self) -> None:
        """Stop every plugin: dependants before what they need, and gateways after those who may send."""
        self._closing = True
        for plugin in self.plugins.values():
            plugin.queue.close()
        async with self._scanning:
            running = dict(self.plugins)
            while running:
                needed = {need for plugin in running.values() for need in _needs(plugin)}
                unneeded = [plugin for plugin in running.values() if plugin.id not in needed]
                free = unneeded or list(running.values())
                wave = [plugin for plugin in free if not is_gateway(plugin.current)] or free
                await asyncio.gather(*(running.pop(plugin.id).close() for plugin in wave))

    # Dependencies

    async def await_dependencies(self, manifest: Manifest) -> None:
        if not manifest.plugin_dependencies:
            return
        if reason := load_order(self._with_dependencies(manifest))[1].get(manifest.id):
            raise MustNotRun(State.FAILED, reason)
        for needed in [self.plugins[need] for need in manifest.plugin_dependencies]:
            await needed.settled()
            if needed.state is not State.SERVING:
                raise MustNotRun(*_without(needed))

    async def stop_dependants(self, plugin_id: str) -> None:
        for dependant in self._dependants(plugin_id):
            if dependant.holding and not dependant.current:
                # It may be waiting for this very plugin, so it is not waited for in turn.
                self._services.background.spawn(self._stop_when_started(dependant, self.plugins[plugin_id]))
            elif dependant.current:
                with suppress(PlugbayError):  # It is being stopped anyway.
                    await dependant.suspend(*_without(self.plugins[plugin_id]))

    async def _stop_when_started(self, dependant: Plugin, needed: Plugin) -> None:
        await dependant.settled()
        if dependant.current and needed.state not in (State.SERVING, State.STARTING):
            with suppress(PlugbayError):
                await dependant.suspend(*_without(needed))

    def start_dependants(self, plugin_id: str) -> None:
        for dependant in self._dependants(plugin_id):
            if dependant.state in (State.INACTIVE, State.FAILED):
                dependant.start()

    def _with_dependencies(self, manifest: Manifest) -> dict[str, Manifest]:
        manifests, wanted = {manifest.id: manifest}, list(manifest.plugin_dependencies)
        for need in wanted:
            if need not in manifests and need in self.plugins and (found := self.plugins[need].manifest):
                manifests[need] = found
                wanted += found.plugin_dependencies
        return manifests

    def _dependants(self, plugin_id: str) -> list[Plugin]:
        return [plugin for plugin in self.plugins.values() if plugin_id in _needs(plugin)]

    # Folders

    async def listing(self) -> dict[str, Found]:
        """What is on disk now."""
        return await asyncio.to_thread(self._discover, self._services.records.grants.folders())

    @asynccontextmanager
    async def reserving(self, folder: Path) -> AsyncIterator[None]:
        """Keep scans off a folder while its files are being exchanged."""
        async with self._scanning:
            if folder in self._reserved:
                raise PlugbayError(f"{folder} is being installed or removed already. Wait for that to end.")
            self._reserved.add(folder)
        try:
            yield
        finally:
            async with self._scanning:  # One that is under way may have seen it half done.
                self._reserved.remove(folder)

    def add(self, found: Found) -> Plugin:
        """List a plugin without starting it."""
        self.plugins[found.id] = plugin = Plugin(found, self._services, self)
        allow_open_files(len(self.plugins))
        return plugin

    async def remove(self, plugin: Plugin) -> None:
        """Return once its runners have ended."""
        with suppress(PlugbayError):
            await plugin.suspend(State.STOPPED, "It was removed.")
        await self.release(plugin)
        await plugin.history.forget()
        self._services.background.spawn(self._services.depot.forget(plugin.id))
        self._services.background.spawn(self._services.environments.collect())

    async def release(self, plugin: Plugin) -> None:
        """Stop a plugin and take it off the list, but remember its versions."""
        plugin.queue.close()
        await plugin.close()
        del self.plugins[plugin.id]

    async def _release_ids(self) -> None:
        """Only once a folder is gone altogether, which no plugin can bring about."""
        for name, plugin_id in self._services.records.grants.folders().items():
            folder = self._services.home.plugins / name
            if plugin_id not in self.plugins and folder not in self._reserved and not os.path.lexists(folder):
                await self._services.permissions.release(plugin_id)

    def _discover(self, known: dict[str, str]) -> dict[str, Found]:
        folders = {self._services.home.plugins / name: plugin_id for name, plugin_id in known.items()}
        # A folder with nothing left but its config and data no longer holds the plugin.
        present = {folder: plugin_id for folder, plugin_id in folders.items() if is_plugin_folder(folder)}
        return discover(self._services.home, present)


def _needs(plugin: Plugin) -> Collection[str]:
    manifest = plugin.manifest
    return manifest.plugin_dependencies if manifest else ()


def is_gateway(generation: Generation | None) -> bool:
    return generation is not None and any(kind == "MESSAGE_GATEWAY" for kind, _ in generation.components)


def _without(needed: Plugin) -> tuple[State, str]:
    """What becomes of a plugin whose dependency does not serve."""
    state = State.FAILED if needed.state is State.FAILED else State.INACTIVE
    return state, f"It needs the plugin {needed.id!r}, which is {needed.state}. It starts when that does."
