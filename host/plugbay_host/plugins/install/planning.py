"""What installing some fetched files would do, and why it may not be done. None of their code runs."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.plugins.config_file import CONFIG_NAME
from plugbay_host.plugins.discovery import Found, discover, is_code, is_plugin_folder, is_reserved
from plugbay_host.plugins.environments import Needs, requirements_of
from plugbay_host.plugins.install.asks import as_granted, asks_of, beyond, hosts_named
from plugbay_host.plugins.install.receipts import (
    Asks,
    Origin,
    Receipt,
    differences,
    read_receipt,
    replaced_in,
)
from plugbay_host.plugins.install.sources import Fetched
from plugbay_host.plugins.install.tree import Digests, InstallError, Tree
from plugbay_host.plugins.kinds.container import require_runnable
from plugbay_host.plugins.snapshot import ENTRY_POINT, Snapshot, take_snapshot
from plugbay_host.plugins.whereabouts import misplacement
from plugbay_host.settings import Settings
from plugbay_host.store.grants import Grants, grants_by_folder

_MAX_NAMED = 5


class Plan(BaseModel):
    token: str
    id: str
    name: str
    version: str
    origin: Origin
    asks: Asks
    # The hosts that its source names. It may reach others.
    hosts: list[str]
    needs_plugins: list[str]
    # The version that is installed now, if one is.
    replaces: str | None
    # What the operator has yet to agree to.
    new: Asks
    up_to_date: bool
    warnings: list[str]


class Staged(BaseModel):
    plan: Plan
    receipt: Receipt
    previous: Receipt | None
    files: Path


def make_plan(
    home: Home, settings: Settings, token: str, files: Path, fetched: Fetched, upgrading: str | None
) -> Staged:
    origin = fetched.origin
    try:
        snapshot = take_snapshot(files)
        needs = requirements_of(snapshot)
        asks = asks_of(snapshot, needs)
        require_runnable(snapshot.manifest, snapshot.sources, settings.containers)
    except PlugbayError as error:
        raise InstallError(str(error).replace(str(files), origin.source)) from None
    manifest = snapshot.manifest
    _refuse_internals(snapshot, needs)
    if problem := misplacement(manifest, settings):
        raise InstallError(problem)
    if upgrading and manifest.id != upgrading:
        raise InstallError(
            f"{origin.source} is {manifest.id}, not {upgrading}. Use `plugbay install` for it."
        )

    previous = read_receipt(home, manifest.id)
    folder, installed = _destination(home, manifest.id, previous, is_upgrade=bool(upgrading))
    if previous and previous.folder != folder.name:
        previous = None
    digests = {name: Tree(files).digest(name) or "" for name in sorted(Tree(files).names())}
    origin.sha256 = origin.sha256 or _sha256(digests)
    warnings = [text.replace(str(files), origin.source) for text in (*manifest.warnings, *needs.warnings)]
    if fetched.listed_as not in (None, manifest.id):
        if installed and not upgrading:
            raise InstallError(f"The market's {origin.source} claims the id of the installed {manifest.id}.")
        warnings.append(f"The market lists it as {fetched.listed_as}, but its id is {manifest.id}.")
    if previous:
        warnings += _data_at_risk(home, previous, digests)
    # Only the store says which privileges were agreed to: a folder that is merely there has none.
    grants = grants_by_folder(home.database).get(folder.name) if installed else None
    privileges = grants.privileges if grants else []
    plan = Plan(
        token=token,
        id=manifest.id,
        name=manifest.name,
        version=manifest.version,
        origin=origin,
        asks=asks,
        hosts=hosts_named(snapshot) if asks.network else [],
        needs_plugins=sorted(manifest.plugin_dependencies),
        replaces=_version(installed, previous) if installed else None,
        new=beyond(asks, _agreed(installed, previous, grants).model_copy(update={"privileges": privileges})),
        up_to_date=bool(installed and previous and _is_same(previous, origin, digests, folder)),
        warnings=warnings,
    )
    receipt = Receipt(
        id=plan.id, folder=folder.name, version=plan.version, origin=origin, asks=asks, files=digests
    )
    return Staged(plan=plan, receipt=receipt, previous=previous, files=files)


def _data_at_risk(home: Home, previous: Receipt, digests: Digests) -> Iterator[str]:
    """What came from this machine may have been a used copy, with data among its files."""
    if previous.origin is None or previous.origin.kind not in ("folder", "zip", "upload"):
        return
    live = Tree(home.plugins / previous.folder)
    names = [
        name
        for name, digest in previous.files.items()
        if name != CONFIG_NAME
        and digests.get(name) != digest
        and (name in digests or previous.origin.kind != "folder")
        and not is_code(live.root, name)
        and live.digest(name) == digest
    ]
    if names:
        more = f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED)
        yield (
            f"This replaces or removes {', '.join(names[:_MAX_NAMED])}{more}. If any is the plugin's data, "
            f"copy it back afterwards from {replaced_in(home, previous.id)}."
        )


def _refuse_internals(snapshot: Snapshot, needs: Needs) -> None:
    """Only for imports that are sure to run. One inside a function may never be reached."""
    for module in needs.maibot_internals:
        at_top_level = rf"(?m)^(?:from|import) +{re.escape(module)}\b".encode()
        if re.search(at_top_level, snapshot.sources.get(ENTRY_POINT, b"")):
            raise InstallError(
                f"{snapshot.manifest.id} imports {module}, which is part of MaiBot itself and not of the "
                "plugin SDK 2.x, so Plugbay cannot run it. Look for a release of it for SDK 2.x."
            )


def _destination(
    home: Home, plugin_id: str, previous: Receipt | None, *, is_upgrade: bool
) -> tuple[Path, Found | None]:
    """The plugin's folder, and what is installed there."""
    folder = home.plugins / (previous.folder if previous else plugin_id)
    installed = discover(home).get(plugin_id)
    if installed and installed.blocked:
        raise InstallError(installed.error)
    if installed and installed.folder != folder and not is_upgrade:
        raise InstallError(
            f"The id {plugin_id} is already taken by {installed.folder}. "
            f"To replace that, run: plugbay upgrade {plugin_id} SOURCE"
        )
    folder = installed.folder if installed else folder
    if is_reserved(folder.name):
        raise InstallError(f"{plugin_id!r} cannot be a plugin's folder. Give the plugin another id.")
    if folder.is_symlink():
        raise InstallError(
            f"{folder} is a link to {folder.resolve()}. Update it there, or uninstall it first."
        )
    if not installed and (is_plugin_folder(folder) or folder.is_file()):
        raise InstallError(f"{folder} holds something other than {plugin_id}. Rename it, then try again.")
    return folder, installed


def _version(installed: Found, previous: Receipt | None) -> str:
    return installed.manifest.version if installed.manifest else previous.version if previous else ""


def _agreed(installed: Found | None, previous: Receipt | None, grants: Grants | None) -> Asks:
    if installed and previous and previous.origin:
        return previous.asks
    # The operator put it there by hand, and so agreed to what it asks, unless it has run: it can edit that.
    with suppress(PlugbayError):
        if installed:
            snapshot = take_snapshot(installed.folder)
            asks = asks_of(snapshot, requirements_of(snapshot))
            return as_granted(asks, grants) if grants else asks
    return Asks()


def _is_same(previous: Receipt, origin: Origin, digests: Digests, folder: Path) -> bool:
    return (
        previous.origin == origin
        and previous.files == digests
        and all(
            each.change == "added" or (each.change == "changed" and not each.code)
            for each in differences(folder, previous)
        )
    )


def _sha256(digests: Digests) -> str:
    return hashlib.sha256(
        "".join(f"{digest}  {name}\n" for name, digest in digests.items()).encode()
    ).hexdigest()
