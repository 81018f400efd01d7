"""The second step of an install, and removal: a plugin's files and its runner change together."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
import psutil
from anyio.to_thread import run_sync

from plugbay_host.errors import PlugbayError, ReloadFailed, UnknownPlugin
from plugbay_host.logs import get_logger
from plugbay_host.plugins.config_file import ConfigError, ConfigFile, enabled_in
from plugbay_host.plugins.discovery import Found
from plugbay_host.plugins.install import exchange
from plugbay_host.plugins.install.exchange import Exchange
from plugbay_host.plugins.install.receipts import Receipt, read_receipt
from plugbay_host.plugins.install.staging import Staged, Staging
from plugbay_host.plugins.install.tree import InstallError
from plugbay_host.plugins.kinds import manifest_of
from plugbay_host.plugins.permissions import Request
from plugbay_host.plugins.privileges import require_named
from plugbay_host.plugins.snapshot import take_snapshot
from plugbay_host.plugins.whereabouts import Register
from plugbay_host.runtime import lifecycle
from plugbay_host.runtime.configuration import ConfigData, Configuration
from plugbay_host.runtime.fleet import Fleet, is_gateway
from plugbay_host.runtime.generation import Generation, Phase
from plugbay_host.runtime.history import History
from plugbay_host.runtime.plugin import Plugin
from plugbay_host.runtime.services import Services
from plugbay_host.runtime.status import State
from plugbay_host.store.grants import Grants

# Stands in for a broken config file, which must not keep a plugin from being upgraded.
_UNREADABLE: dict[str, Any] = {}

log = get_logger()


@dataclass
class Installed:
    id: str
    version: str
    folder: str
    # `stopped` means that it is sound, and no host is running to serve it.
    state: State = State.STOPPED
    error: str | None = None
    # Shipped files that were left out, because the plugin's own copy is data.
    kept: list[str] = field(default_factory=list)
    # The folder that keeps what was taken out, other than unedited code, if there was any.
    saved: str | None = None


@dataclass
class Removed:
    id: str
    # The folders that still hold its config and data.
    kept: list[str]
    saved: str | None = None


@dataclass
class Examined:
    state: State
    error: str | None = None
    warnings: list[str] = field(default_factory=list)


class Installer:
    """An `idle` host runs no plugins, so a new version is loaded only for long enough to prove it."""

    def __init__(self, fleet: Fleet, services: Services, *, idle: bool) -> None:
        self.staging = Staging(services.home, services.settings, services.environments)
        self.permits = fleet.permits
        self._home = services.home
        self._fleet = fleet
        self._services = services
        self._idle = idle
        # Each deletes what it keeps for a plugin id.
        self.on_purge: list[Callable[[str], Awaitable[None]]] = []

    async def recover(self) -> None:
        for problem in await run_sync(exchange.recover, self._home):
            log.error(problem)
        await run_sync(self.staging.sweep)

    async def commit(self, token: str, grant: Collection[str] = ()) -> Installed:
        """A first install stays even if it does not load. A failed upgrade is undone, and raises."""
        plan = await run_sync(self.staging.plan, token)
        require_named(plan.id, plan.new.privileges, grant)
        return await self._to_the_end(self._commit(token))

    async def uninstall(self, plugin_id: str, *, purge: bool = False) -> Removed:
        return await self._to_the_end(self._uninstall(plugin_id, purge))

    async def examine(self, found: Found) -> Examined:
        """What importing the plugin shows. A disabled one is not imported."""
        if await self._is_disabled(found):
            return Examined(State.DISABLED)
        try:
            return Examined(State.STOPPED, warnings=list((await self._inspect(found.folder)).warnings))
        except lifecycle.FAILURES as error:
            return Examined(State.FAILED, lifecycle.describe(error))

    async def _is_disabled(self, found: Found) -> bool:
        config = await _config_of(found.folder)
        return self._services.records.get(found.id).disabled or not enabled_in(config or {})

    async def _inspect(self, folder: Path) -> Generation:
        snapshot = await run_sync(take_snapshot, folder)
        return await self._fleet.inspect(snapshot, await _config_of(folder))

    async def _to_the_end[T](self, work: Coroutine[Any, Any, T]) -> T:
        """The work goes on if the caller is cancelled, or is a plugin that is being replaced."""

        async def outcome() -> T | PlugbayError:
            try:
                return await work
            except PlugbayError as error:
                return error
            except OSError as error:
                return InstallError(f"{error}. Free space there, or allow writing, then try again.")

        result = await asyncio.shield(self._services.background.spawn(outcome()))
        if isinstance(result, PlugbayError):
            raise result
        return result

    async def _commit(self, token: str) -> Installed:
        try:
            await self.staging.provide_packages(token)
        except BaseException:
            self.staging.discard(token)
            raise
        with self.staging.claim(token) as staged:
            receipt = staged.receipt
            folder = self._home.plugins / receipt.folder
            result = Installed(receipt.id, receipt.version, str(folder))
            await self._scan()
            async with self._fleet.reserving(folder):
                found = (await self._fleet.listing()).get(receipt.id)
                now = await run_sync(read_receipt, self._home, receipt.id)
                is_as_planned = (found and found.folder) == (None if staged.plan.replaces is None else folder)
                if (
                    not is_as_planned
                    or (now if now and now.folder == folder.name else None) != staged.previous
                ):
                    raise InstallError(f"{receipt.id} has changed since this was planned. Try again.")
                if found:
                    await self._upgrade(found, staged, result)
                else:
                    async with self._exchanging(staged, result, None):
                        pass
        await self._report(result, is_new=found is None)
        return result

    async def _upgrade(self, found: Found, staged: Staged, result: Installed) -> None:
        plugin = self._fleet.plugins.get(found.id) or self._fleet.add(found)
        try:
            await plugin.queue.idle()
            if self._idle or (plugin.current is None and await self._is_held_up(found, staged)):
                async with self._exchanging(staged, result, plugin):
                    await self._prove(plugin, staged)
                if not self._idle:
                    plugin.start()
            else:
                await self._swap(plugin, staged, result)
        except InstallError:
            raise
        except lifecycle.FAILURES as error:
            cause = error.__cause__ if isinstance(error, ReloadFailed) else None
            why = lifecycle.describe(cause if isinstance(cause, Exception) else error).rstrip(".")
            serves = " and still serves" if plugin.current else ""
            raise InstallError(
                f"{found.id} {result.version} failed to load: {why}.\n"
                f"The old version is back in place{serves}."
            ) from None
        finally:
            if self._idle:
                with anyio.CancelScope(shield=True):
                    await self._fleet.release(plugin)

    async def _is_held_up(self, found: Found, staged: Staged) -> bool:
        """Whether something other than its code keeps the new version from serving."""
        needed = [self._fleet.plugins.get(need) for need in staged.plan.needs_plugins]
        return (
            not all(plugin and plugin.current for plugin in needed)
            or await _config_of(found.folder) is _UNREADABLE
            or await self._is_disabled(found)
        )

    async def _prove(self, plugin: Plugin, staged: Staged) -> None:
        """Try a version that is not going to serve now: import it, and run `on_load` where that is safe."""
        candidate = await self._inspect(plugin.found.folder)
        # A gateway would connect, and take messages that nothing is there to answer.
        connects = candidate.manifest.is_adapter or is_gateway(candidate)
        # On the host, a worker's plugin would load with none of its files.
        is_away = self._services.settings.for_plugin(plugin.id).worker or Register(self._home).has(plugin.id)
        if self._idle and not (connects or is_away) and not await self._is_held_up(plugin.found, staged):
            try:
                await plugin.reload()
            except ReloadFailed:
                if plugin.state is not State.DISABLED:
                    raise
            finally:
                await plugin.suspend(State.STOPPED, None)

    async def _swap(self, plugin: Plugin, staged: Staged, result: Installed) -> None:
        reloads_old = False

        @asynccontextmanager
        async def new_files() -> AsyncIterator[None]:
            nonlocal reloads_old
            old = plugin.current
            unloaded = self._services.background.spawn(_unloaded(old))
            try:
                async with self._exchanging(staged, result, plugin) as change:
                    try:
                        yield
                    except ReloadFailed:
                        if plugin.state is not State.DISABLED:
                            # Its `on_load` has run again, and may have read the failed version's files.
                            reloads_old = old is None or (unloaded.done() and change.moves_assets)
                            raise
            finally:
                unloaded.cancel()

        try:
            await plugin.reload_within(new_files())
        except ReloadFailed:
            if reloads_old and not plugin.history.record.rejected:
                with suppress(ReloadFailed):
                    await plugin.reload()
            raise

    @asynccontextmanager
    async def _exchanging(
        self, staged: Staged, result: Installed, plugin: Plugin | None
    ) -> AsyncIterator[Exchange]:
        """The new files are in place inside, and stay unless something is raised."""
        change, folder = Exchange.to(self._home, staged.receipt, staged.previous), Path(result.folder)
        found, serving = (plugin.found, plugin.current) if plugin else (None, None)
        config, old_config = ConfigFile(folder), None
        permissions = self._services.permissions
        granted = permissions.grants.get(result.id)
        try:
            if serving is None:  # Otherwise the swap takes back what it writes to the config.
                with suppress(ConfigError):
                    old_config = await run_sync(config.raw)
            manifest = await run_sync(lambda: manifest_of(staged.files, placed_at=folder))
            await run_sync(lambda: change.begin(staged.files, _being_written(serving, folder)))
            # The operator agreed to the staged files, which no plugin can have edited.
            request = Request(manifest, staged.plan.asks.instructions)
            await permissions.accept(request, folder.name, staged.plan.new.privileges)
            if plugin:
                plugin.found = (await self._fleet.listing()).get(plugin.id, plugin.found)
            yield change
        except BaseException:
            with anyio.CancelScope(shield=True):
                await run_sync(change.undo)
                await permissions.grants.save(result.id, granted)
                if old_config is not None:
                    with suppress(ConfigError):
                        await run_sync(config.restore, old_config)
            if plugin and found:
                plugin.found = found
            raise
        with anyio.CancelScope(shield=True):
            saved = await run_sync(change.commit)
        result.kept, result.saved = change.kept, str(saved) if saved else None

    async def _report(self, result: Installed, *, is_new: bool) -> None:
        await self._scan()
        if plugin := self._fleet.plugins.get(result.id):
            await plugin.queue.idle()
            await plugin.settled()
            result.state, result.error = plugin.state, plugin.status().error
        elif is_new:
            examined = await self.examine(Found(result.id, Path(result.folder)))
            result.state, result.error = examined.state, examined.error

    async def _uninstall(self, plugin_id: str, purge: bool) -> Removed:
        await self._scan()
        receipt = await run_sync(read_receipt, self._home, plugin_id)
        listing = await self._fleet.listing()
        found = listing.get(plugin_id)
        data_dir = self._home.data_dir(plugin_id)
        if found is None and not (purge and (receipt or data_dir.exists())):
            hint = "--purge deletes the data it left." if receipt else "`plugbay status` lists the plugins."
            raise UnknownPlugin(f"{plugin_id} is not installed. {hint}")
        folder = found.folder if found else self._home.plugins / (receipt.folder if receipt else plugin_id)
        shipped = receipt if receipt and receipt.folder == folder.name else None
        # Since the uninstall, another plugin may have been given the folder's name.
        is_ours = found or (shipped and all(other.folder != folder for other in listing.values()))
        saved = None
        async with self._fleet.reserving(folder):
            if plugin := self._fleet.plugins.get(plugin_id):
                await self._fleet.remove(plugin)
            else:
                await History(plugin_id, folder, self._services).forget()
            if found:
                saved = await run_sync(self._remove_code, found, shipped)
            await self._services.permissions.release(plugin_id)
            if purge:
                for forget in self.on_purge:
                    await forget(plugin_id)
                await self._services.permissions.grants.save(plugin_id, Grants())
                if left := await run_sync(exchange.purge, self._home, plugin_id, folder if is_ours else None):
                    raise PlugbayError(
                        f"{plugin_id} is uninstalled, but not all of its data could be deleted:\n"
                        + "\n".join(left)
                        + f"\nAllow deleting there, then run: plugbay uninstall {plugin_id} --purge"
                    )
        await self._scan()
        kept = [] if purge else [str(path) for path in (folder, data_dir) if path.exists()]
        return Removed(plugin_id, kept, str(saved) if saved and not purge else None)

    def _remove_code(self, found: Found, shipped: Receipt | None) -> Path | None:
        if found.folder.is_symlink():
            found.folder.unlink()
            return None
        change = Exchange.to(self._home, Receipt(id=found.id, folder=found.folder.name), shipped)
        try:
            change.begin(None)
        except BaseException:
            change.undo()
            raise
        return change.commit()

    async def _scan(self) -> None:
        if not self._idle:
            await self._fleet.scan()


async def _config_of(folder: Path) -> ConfigData:
    try:
        return await Configuration(folder).read()
    except ConfigError:
        return _UNREADABLE


async def _unloaded(generation: Generation | None) -> None:
    if generation:
        await generation.until(lambda: generation.phase is not Phase.LOADED)


def _being_written(generation: Generation | None, folder: Path) -> set[str]:
    """The files in the folder that the runner or a child of it holds open for writing."""
    paths: list[Path] = []
    if generation and generation.pid:
        with suppress(psutil.Error):
            runner = psutil.Process(generation.pid)
            for process in (runner, *runner.children(recursive=True)):
                with suppress(psutil.Error):
                    paths += [
                        Path(file.path) for file in process.open_files() if getattr(file, "mode", "") != "r"
                    ]
    root = folder.resolve()
    return {path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)}
