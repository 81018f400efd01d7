"""The operator's changes to what a plugin may do: `allow` and `approve`."""

import asyncio
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field

from plugbay_host.errors import PlugbayError, ReloadFailed
from plugbay_host.home import Home
from plugbay_host.plugins.discovery import Found
from plugbay_host.plugins.kinds import manifest_of
from plugbay_host.plugins.permissions import Request, beyond
from plugbay_host.plugins.privileges import described, require_named
from plugbay_host.plugins.snapshot import Snapshot
from plugbay_host.plugins.system_paths import around
from plugbay_host.runtime.services import Services
from plugbay_host.runtime.status import State
from plugbay_host.store.grants import Grants, grants_by_folder
from plugbay_runner.sandbox import Policy, unenforced
from plugbay_runner.sandbox.policy import is_within

if TYPE_CHECKING:
    from plugbay_host.runtime.fleet import Fleet

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_Texts = Annotated[list[Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=4096)]], Field(max_length=100)]


class Change(BaseModel, extra="forbid"):
    """Paths are absolute. With `revoke`, the paths and variables are taken away."""

    read: _Texts = []
    write: _Texts = []
    variables: _Texts = []
    network: bool | None = None
    revoke: bool = False

    def __str__(self) -> str:
        """For the audit log. A value that was given with a variable by mistake is left out."""
        names = [text.partition("=")[0] for text in self.variables]
        return self.model_copy(update={"variables": names}).model_dump_json(exclude_defaults=True)


@dataclass(frozen=True)
class Permit:
    """What a plugin may do, what it waits to have approved, and what this system cannot hold it to."""

    id: str
    grants: Grants
    waiting: list[str]
    unenforced: list[str]
    # The names of the privileges among what it waits for.
    privileges: list[str]


@dataclass(frozen=True)
class Approval:
    id: str
    approved: list[str]


class Permits:
    """Works on an idle host too, whose changes take effect at the next start."""

    def __init__(self, fleet: Fleet, services: Services) -> None:
        self._fleet = fleet
        self._home = services.home
        self._permissions = services.permissions
        self._grants = services.permissions.grants
        self._changing = asyncio.Lock()

    async def show(self, plugin_id: str) -> Permit:
        found = await self._find(plugin_id)
        request = await self._request(found)
        grants = self._grants.get(plugin_id)
        gaps = unenforced(Policy(network=grants.network))
        return Permit(plugin_id, grants, self._lacking(found, request), gaps, self._privileges(request))

    async def allow(self, plugin_id: str, change: Change) -> Permit:
        """Returns once no runner has the earlier rights."""
        async with self._changing:
            await self._find(plugin_id)
            before = self._grants.get(plugin_id)
            if (after := await asyncio.to_thread(self._changed, before, change)) != before:
                now = self._grants.get(plugin_id)
                operators = {name: getattr(after, name) for name in ("read", "write", "variables", "network")}
                await self._grants.save(plugin_id, replace(now, **operators))
                await self._restart(plugin_id)
        return await self.show(plugin_id)

    async def approve(self, plugin_id: str, grant: Collection[str] = ()) -> Approval:
        """Grant what the plugin waits for, and load that version. `grant` names its privileges."""
        found = await self._find(plugin_id)
        request = await self._request(found)
        approved = self._lacking(found, request)
        if not approved:
            raise PlugbayError(f"{plugin_id} is not waiting for approval.")
        if found.new_id:
            await self._change_id(found)
        elif request:
            require_named(plugin_id, privileges := self._privileges(request), grant)
            await self._permissions.accept(request, found.folder.name, privileges)
            if plugin := self._fleet.plugins.get(plugin_id):
                await plugin.reload()
        return Approval(found.new_id or plugin_id, approved)

    async def borrow(self, lender: Home, snapshot: Snapshot) -> None:
        """Hold a plugin of another home, run here for a check, to what its operator has set there."""
        grants = await asyncio.to_thread(_grants_in, lender, snapshot.folder)
        await self._grants.save(snapshot.manifest.id, grants)

    async def _change_id(self, found: Found) -> None:
        manifest = await asyncio.to_thread(manifest_of, found.folder)
        if rival := (await self._fleet.listing()).get(manifest.id):
            raise PlugbayError(f"The id {manifest.id!r} belongs to {rival.folder}. Remove that plugin first.")
        await self._permissions.accept(await Request.in_folder(found.folder, manifest), found.folder.name)
        if found.id in self._fleet.plugins:
            await self._fleet.scan()
            await self._fleet[manifest.id].settled()

    async def _find(self, plugin_id: str) -> Found:
        return (await self._fleet.listing()).get(plugin_id) or self._fleet[plugin_id].found

    async def _request(self, found: Found) -> Request | None:
        """What the status shows, if it shows a refusal: the plugin may have edited its folder since."""
        if refused := self._permissions.waiting.get(found.id):
            return refused
        return await Request.in_folder(found.folder, found.manifest) if found.manifest else None

    def waiting(self, found: Found) -> list[str]:
        """Reads no files, so it knows of new instructions only once a load has been refused for them."""
        listed = Request(found.manifest) if found.manifest else None
        return self._lacking(found, self._permissions.waiting.get(found.id, listed))

    def _lacking(self, found: Found, request: Request | None) -> list[str]:
        if found.new_id:
            return [f"the id {found.new_id!r}"]
        grants = self._grants.get(found.id)
        more = beyond(request, grants) if request and grants.folder else []
        return [*described(self._privileges(request)), *more]

    def _privileges(self, request: Request | None) -> list[str]:
        return self._permissions.lacking_privileges(request.manifest) if request else []

    async def _restart(self, plugin_id: str) -> None:
        """A sandbox cannot be changed, only replaced."""
        if (plugin := self._fleet.plugins.get(plugin_id)) is None:
            return
        await plugin.queue.idle()
        before = plugin.current
        if not plugin.history.record.rejected:
            with suppress(ReloadFailed):
                await plugin.reload()
        if before and plugin.current is before:  # The source on disk is not what serves.
            await plugin.suspend(State.STARTING, "Its permissions have changed.")
            plugin.start()
            await plugin.queue.idle()

    def _changed(self, grants: Grants, change: Change) -> Grants:
        def updated(had: list[str], named: list[str]) -> list[str]:
            if change.revoke and (unknown := set(named) - set(had)):
                raise PlugbayError(f"{min(unknown)}: was not granted in that way. Nothing was changed.")
            return sorted(set(had) - set(named) if change.revoke else {*had, *named})

        def paths(had: list[str], named: list[str], *, write: bool) -> list[str]:
            return updated(had, [path if path in had else self._grantable(path, write) for path in named])

        for name in change.variables:
            if not _VARIABLE.fullmatch(name):
                raise PlugbayError(
                    "Give only a variable's name. Its value comes from the host's environment."
                )
        return replace(
            grants,
            read=paths(grants.read, change.read, write=False),
            write=paths(grants.write, change.write, write=True),
            variables=updated(grants.variables, change.variables),
            network=grants.network if change.network is None else change.network,
        )

    def _grantable(self, path: str, write: bool) -> str:
        """Links are followed now and never again, so one that is planted later leads nowhere."""
        real = os.path.realpath(path)
        if not (Path(path).is_absolute() and Path(real).exists()):
            raise PlugbayError(f"{path}: is not the absolute path of a file or folder. Create it first.")
        if is_within(real, [os.path.realpath(own) for own in (self._home.state, self._home.settings_file)]):
            raise PlugbayError(f"{real}: holds the host's own secrets, and cannot be granted.")
        theirs = [str(self._home.plugins), str(self._home.root / "data"), str(self._home.root / "temp")]
        # Whoever could add a folder to plugins/ could have every capability.
        if real in map(os.path.realpath, theirs if write else theirs[1:]):
            raise PlugbayError(f"{real}: is every plugin's, and cannot be granted. Name a folder inside it.")
        if real != os.path.normpath(path) and is_within(os.path.normpath(path), theirs):
            raise PlugbayError(f"{path}: has a link that a plugin may have made. If you mean {real}, say so.")
        return real


def _grants_in(home: Home, folder: Path) -> Grants:
    for name, grants in grants_by_folder(home.database).items():
        if (home.plugins / name).resolve() == folder:
            return replace(
                grants, folder="", read=around(grants.read, home), write=around(grants.write, home)
            )
    return Grants()
