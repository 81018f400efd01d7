"""From what a plugin declares and what the operator has granted, to the policy that its runner gets."""

import asyncio
import os
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.plugins.declared.contents import declared_in, instructions_in
from plugbay_host.plugins.manifest import Manifest
from plugbay_host.plugins.privileges import approval_command, described
from plugbay_host.plugins.snapshot import Snapshot, take_snapshot
from plugbay_host.plugins.system_paths import around, system_policy
from plugbay_host.store.grants import GrantRecords, Grants
from plugbay_runner.sandbox import Policy
from plugbay_sdk.capabilities import CAPABILITIES

_MAX_NAMED = 20
# git gives up on a settings file that it may not read, and the system's can hold credentials.
_WITHOUT_ETC = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


class NeedsApproval(PlugbayError):
    """A version declares more than its plugin has been granted."""


@dataclass(frozen=True)
class Request:
    """What one version declares. Its manifest does not say it all: a skill is a file."""

    manifest: Manifest
    instructions: Collection[str] = ()

    @classmethod
    async def of(cls, snapshot: Snapshot) -> Request:
        """Raises `ManifestError`."""
        if not declared_in(snapshot.manifest):
            return cls(snapshot.manifest)
        return cls(snapshot.manifest, await asyncio.to_thread(list, instructions_in(snapshot)))

    @classmethod
    async def in_folder(cls, folder: Path, manifest: Manifest) -> Request:
        """Instructions that cannot be read are not asked for. Loading says what is wrong with them."""
        if declared_in(manifest):
            with suppress(PlugbayError):
                snapshot = await asyncio.to_thread(take_snapshot, folder)
                return cls(manifest, (await cls.of(snapshot)).instructions)
        return cls(manifest)


class Permissions:
    def __init__(self, home: Home, grants: GrantRecords) -> None:
        self.grants = grants
        # What was last refused. `approve` grants that, whatever is on disk by then.
        self.waiting: dict[str, Request] = {}
        self._home = home

    async def admit(self, snapshot: Snapshot) -> None:
        """Before any of its code runs. A folder seen for the first time gets what it declares."""
        manifest, request = snapshot.manifest, await Request.of(snapshot)
        grants = self.grants.get(manifest.id)
        if grants.folder != snapshot.folder.name:
            await self.accept(request, snapshot.folder.name)
        elif more := beyond(request, grants):
            self.waiting[manifest.id] = request
            raise NeedsApproval(
                f"it now asks for more than it was granted: {', '.join(more[:_MAX_NAMED])}"
                f"{f' and {len(more) - _MAX_NAMED} more' * (len(more) > _MAX_NAMED)}. "
                f"If you agree, run `plugbay approve {shlex.quote(manifest.id)}`"
            )

    def require_privileges(self, manifest: Manifest) -> None:
        """Unlike the rest, these are not given to a folder for being seen."""
        if lacking := self.lacking_privileges(manifest):
            self.waiting[manifest.id] = Request(manifest)
            raise NeedsApproval(
                f"it asks {'; '.join(described(lacking))}. "
                f"If you agree, run `{approval_command(manifest.id, lacking)}`"
            )

    def lacking_privileges(self, manifest: Manifest) -> list[str]:
        return sorted(manifest.privileges.difference(self.grants.get(manifest.id).privileges))

    async def accept(self, request: Request, folder: str, privileges: Iterable[str] = ()) -> None:
        """Earlier grants stay, so that a rollback needs no approval."""
        manifest = request.manifest
        if (former := self.grants.folders().get(folder, manifest.id)) != manifest.id:
            await self.release(former)
        grants = self.grants.get(manifest.id)
        had = grants if grants.folder == folder else Grants()
        accepted = replace(
            grants,
            folder=folder,
            capabilities=sorted({*had.capabilities, *(manifest.capabilities & CAPABILITIES.keys())}),
            llm_client_types=sorted({*had.llm_client_types, *manifest.llm_client_types}),
            adapter=had.adapter or manifest.is_adapter,
            instructions=sorted({*had.instructions, *request.instructions}),
            # A version outside a container can edit its folder, and so could take them up again.
            privileges=sorted({*had.privileges, *privileges}) if manifest.privileges else [],
        )
        await self.grants.save(manifest.id, accepted)
        self.waiting.pop(manifest.id, None)

    async def release(self, plugin_id: str) -> None:
        """Its folder is no longer tied to the id, and the next one to have the id is new."""
        self.waiting.pop(plugin_id, None)
        await self.grants.save(plugin_id, replace(self.grants.get(plugin_id), folder=""))

    async def policy_for(self, snapshot: Snapshot, packages: Path | None) -> Policy:
        """Also creates the plugin's folders."""
        system = self._system  # Here, or at a start every thread would work it out.
        grants = self.grants.get(snapshot.manifest.id)
        return await asyncio.to_thread(self._policy, system, snapshot, packages, grants)

    @cached_property
    def _system(self) -> Policy:
        return system_policy(self._home)

    def _policy(self, system: Policy, snapshot: Snapshot, packages: Path | None, grants: Grants) -> Policy:
        home, plugin_id = self._home, snapshot.manifest.id
        data, temp = home.data_dir(plugin_id), home.temp_dir(plugin_id)
        folders = [data, temp, *([home.plugins / "data"] if snapshot.manifest.is_adapter else [])]
        own = [os.path.realpath(snapshot.folder), *(_made(folder, plugin_id, grants) for folder in folders)]
        read = [*([os.path.realpath(packages)] if packages else []), *around(grants.read, home)]
        # `around` leaves it out of a wider tree, but the operator may name it.
        read += {os.path.realpath(home.plugins)}.intersection(grants.read)
        variables = {"HOME": str(data), "TMPDIR": str(temp), "XDG_CACHE_HOME": str(temp / ".cache")}
        variables |= _WITHOUT_ETC
        variables |= {name: os.environ[name] for name in grants.variables if name in os.environ}
        return system._replace(
            read=[*system.read, *read],
            write=[*around([own[0], *grants.write], home), *own[1:]],
            network=grants.network,
            variables=list(variables.items()),
            directory=str(data),
        )


def beyond(request: Request, grants: Grants) -> list[str]:
    manifest = request.manifest
    capabilities = (manifest.capabilities & CAPABILITIES.keys()).difference(grants.capabilities)
    providers = manifest.llm_client_types.difference(grants.llm_client_types)
    return [
        *(["to be an adapter"] if manifest.is_adapter and not grants.adapter else []),
        *(f"to be the model provider {name!r}" for name in sorted(providers)),
        *sorted(capabilities),
        *(f"the {name}" for name in sorted(set(request.instructions).difference(grants.instructions))),
    ]


def _made(folder: Path, plugin_id: str, grants: Grants) -> str:
    if folder.is_symlink() and (target := os.path.realpath(folder)) not in grants.write:
        raise PlugbayError(
            f"{folder}: is a link. Replace it with a folder, or if you made it, "
            f"run `plugbay allow {shlex.quote(plugin_id)} --write {shlex.quote(target)}`"
        )
    folder.mkdir(parents=True, exist_ok=True)
    return os.path.realpath(folder)
