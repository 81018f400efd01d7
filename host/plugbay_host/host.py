"""The library's entry point. It only puts the parts together, and starts and stops them in order."""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import anyio

from plugbay_host.collector import collector_paused
from plugbay_host.errors import PlugbayError, UnknownPlugin
from plugbay_host.home import Home
from plugbay_host.routing.hook_points import HookPoint, HookPoints
from plugbay_host.runtime.launchers import Launcher, open_launcher
lazy from plugbay_host.capabilities.registry import Capabilities
lazy from plugbay_host.cluster.placement import Cluster
lazy from plugbay_host.logs import PluginLogs, get_logger
lazy from plugbay_host.models.requests import Client
lazy from plugbay_host.parts import Parts
lazy from plugbay_host.plugins.whereabouts import uses_workers
lazy from plugbay_host.routing import schemas
lazy from plugbay_host.routing.hooks import Fired
lazy from plugbay_host.routing.tools import Tools
lazy from plugbay_host.runtime.fleet import Fleet
lazy from plugbay_host.runtime.plugin import Plugin
lazy from plugbay_host.runtime.services import Services
lazy from plugbay_host.runtime.status import PluginStatus
lazy from plugbay_host.runtime.watchdog import Watchdog
lazy from plugbay_host.runtime.watcher import Watcher
lazy from plugbay_host.settings import Settings, load_settings
lazy from plugbay_host.settings.cluster import ClusterSettings
lazy from plugbay_host.settings.strays import rules_for_no_plugin
lazy from plugbay_host.store.database import Database
lazy from plugbay_host.store.history import Message
lazy from plugbay_host.store.plugins import PluginRecords
lazy from plugbay_host.switchboard import Switchboard
lazy from plugbay_runner.wire import heap
lazy from plugbay_sdk.errors import CallFailed, ErrorCode


class Host:
    """The plugins of one home. `async with` enters once every plugin serves or has failed.

    A plugin that is still installing packages after `packages.start_wait` joins later.

    It opens no port. With `watch=False`, changes on disk take effect only through `reload`.
    With `idle=True` it starts no plugin: that is for using `installer` on a home that is not running.
    `on_unconsumed` gets each message that no command took, as does the agent unless `agent=False`.
    `cluster` overrides keys of the `[cluster]` settings, such as `nats`.
    `launcher` is one that is open already. For tests, `model_client` stands in for OpenAI's API.
    """

    def __init__(
        self,
        home: str | os.PathLike[str],
        *,
        watch: bool = True,
        idle: bool = False,
        agent: bool = True,
        on_unconsumed: Callable[[Message], Awaitable[None]] | None = None,
        cluster: Mapping[str, Any] | None = None,
        launcher: Launcher | None = None,
        model_client: Client | None = None,
    ) -> None:
        self.home = Home(Path(home))
        self._cluster = dict(cluster or {})
        self._watch = watch
        self._idle = idle
        self._launcher = launcher
        self._model_client = model_client
        self._with_agent = agent
        self._on_unconsumed = on_unconsumed
        self._points = HookPoints()
        self._plugins: dict[str, Plugin] = {}
        self._running: tuple[Fleet, AsyncExitStack] | None = None
        self._has_run = False

    # These are made, and their modules imported, on first use: as a rule, while the fork server warms up.

    @cached_property
    def settings(self) -> Settings:
        settings = load_settings(self.home)
        if not self._cluster:
            return settings
        cluster = ClusterSettings.model_validate(settings.cluster.model_dump() | self._cluster)
        return settings.model_copy(update={"cluster": cluster})

    @cached_property
    def logs(self) -> PluginLogs:
        return PluginLogs(self.home.logs)

    @cached_property
    def _board(self) -> Switchboard:
        return Switchboard(self.settings, self._points)

    @property
    def capabilities(self) -> Capabilities:
        return self._board.capabilities

    @property
    def tools(self) -> Tools:
        return self._board.tools

    async def __aenter__(self) -> Self:
        if self._has_run:
            raise PlugbayError("A Host runs once. Make a new one for the same home.")
        stack = AsyncExitStack()
        try:
            await self._start(stack)
        except BaseException:
            await self._stop(stack)
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._running:
            await self._stop(self._running[1])

    def define_hook(self, name: str, *, timeout: float = 5.0, can_abort: bool = True) -> None:
        """Add a hook point. Do it before entering, or its subscribers are warned that it is unknown."""
        self._points.define(HookPoint(name, timeout, can_abort))

    def hook_points(self) -> list[dict[str, Any]]:
        """Every hook point, with its payload and subscribers."""
        return self._board.hooks.describe()

    async def fire_hook(self, name: str, kwargs: Mapping[str, Any] | None = None) -> Fired:
        return await self._board.hooks.fire(name, dict(kwargs or {}))

    async def call_tool(self, plugin_id: str, tool: str, arguments: dict[str, Any] | None = None) -> Any:
        """The handler's own value. Raises CallFailed."""
        try:
            plugin = self._plugins.get(plugin_id) or self.fleet[plugin_id]
        except UnknownPlugin as error:
            raise CallFailed(ErrorCode.E_UNAVAILABLE, str(error)) from None
        return await plugin.invoke("TOOL", tool, arguments or {}, self.settings.runtime.call_timeout)

    async def run_job(self, plugin_id: str, name: str) -> Any:
        """Run a `@Job` now, or after its run in progress. Gives its value, or raises CallFailed."""
        return await self.background_work.jobs.run(plugin_id, name)

    def status(self) -> dict[str, PluginStatus]:
        return {plugin_id: plugin.status() for plugin_id, plugin in sorted(self._plugins.items())}

    async def reload(self, plugin_id: str) -> PluginStatus:
        """Swap in the source on disk. Raises ReloadFailed once the old generation serves again."""
        await self.fleet.reload(plugin_id)
        return self.fleet[plugin_id].status()

    async def rollback(self, plugin_id: str) -> PluginStatus:
        """Swap in the version that served before this one. The folder is left as it is."""
        await (plugin := self.fleet[plugin_id]).rollback()
        return plugin.status()

    async def enable(self, plugin_id: str) -> PluginStatus:
        await (plugin := self.fleet[plugin_id]).enable()
        return plugin.status()

    async def disable(self, plugin_id: str) -> PluginStatus:
        """Stop the plugin, and those that depend on it, until it is enabled. This outlasts a restart."""
        await (plugin := self.fleet[plugin_id]).disable()
        return plugin.status()

    @property
    def fleet(self) -> Fleet:
        if self._running is None:
            raise PlugbayError("The host is not running. Use it inside `async with host:`.")
        return self._running[0]

    # Starting and stopping. What goes on the stack last is stopped first.

    async def _start(self, stack: AsyncExitStack) -> None:
        services, database = await self._open_runtime(stack)
        self._build_parts(services, database)
        stack.push_async_callback(self.models.close)
        stack.push_async_callback(self.back_ends.close)
        stack.push_async_callback(self.fleet.close)
        await self.installer.recover()
        if not self._idle:
            await self._go_live(stack)

    async def _open_runtime(self, stack: AsyncExitStack) -> tuple[Services, Database]:
        self.home.require_folder()
        stack.enter_context(self.home.lock())
        with collector_paused():
            launcher = self._launcher or await stack.enter_async_context(
                open_launcher(lambda: self.settings.runtime.launcher)
            )
            import_module("plugbay_host.parts")  # Nearly all the rest, while the fork server warms up.
        stack.callback(self.logs.close)
        stack.callback(heap.restore_collector)
        database = await stack.enter_async_context(Database(self.home.database))
        await stack.enter_async_context(self._board.background)
        services = Services(
            home=self.home,
            settings=self.settings,
            records=PluginRecords(database),
            logs=self.logs,
            launcher=launcher,
            background=self._board.background,
            publisher=self._board.catalog,
            capabilities=self.capabilities.serve,
            schemas=schemas,
        )
        await services.depot.tidy()
        stack.push_async_callback(services.depot.tidy)
        self._plugins = self._board.catalog.plugins
        fleet = Fleet(services, self._plugins)
        self._running, self._has_run = (fleet, stack), True
        if not self._idle and uses_workers(self.home, self.settings):
            services.placements.append(await stack.enter_async_context(Cluster(services, fleet.plugins)))
        return services, database

    def _build_parts(self, services: Services, database: Database) -> None:
        parts = Parts(
            services,
            database,
            self.fleet,
            self._board,
            agent=self._with_agent,
            idle=self._idle,
            model_client=self._model_client,
        )
        parts.chat.on_unconsumed = self._on_unconsumed
        self.agent = parts.agent
        self.back_ends = parts.back_ends
        self.background_work = parts.background_work
        self.chat = parts.chat
        self.declarative = parts.declarative
        self.installer = parts.installer
        self.key_values = parts.key_values
        self.models = parts.models
        self.operations = parts.operations
        self.surface = parts.surface

    async def _go_live(self, stack: AsyncExitStack) -> None:
        self._board.background.spawn(Watchdog(self._plugins, self.settings.limits).run())
        self.background_work.start_services()
        await self.fleet.start()
        for problem in rules_for_no_plugin(self.settings, self.fleet.plugins):
            get_logger(__name__).warning(problem)
        await self._board.events.emit("on_start", None)
        stack.push_async_callback(self._announce_stop)
        stack.push_async_callback(self.agent.drain)
        await self.chat.resume()
        stack.push_async_callback(self.chat.drain)
        self.background_work.start_jobs()
        stack.callback(self.background_work.scheduler.stop)
        if self._watch:
            await stack.enter_async_context(Watcher(self.home, self.fleet, self._board.background))

    async def _announce_stop(self) -> None:
        with anyio.move_on_after(self.settings.runtime.unload_timeout):
            await self._board.events.emit("on_stop", None, wait=True)

    async def _stop(self, stack: AsyncExitStack) -> None:
        # We often get here by cancellation. Unshielded, the first await would raise again,
        # and no plugin would get to save its state.
        with anyio.CancelScope(shield=True):
            await stack.aclose()
        self._running = None
