"""The first step of an install: get the files, check them, and say what they ask for.

A staged plugin is a folder in the home's state, so one process can stage what another commits.
"""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from anyio.to_thread import run_sync
from pydantic import BaseModel

from plugbay_host.errors import PlugbayError, UnknownPlugin
from plugbay_host.home import Home
from plugbay_host.plugins.config_file import CONFIG_NAME
from plugbay_host.plugins.declared.contents import instructions_in
from plugbay_host.plugins.discovery import Found, discover, is_code, is_plugin_folder, is_reserved
from plugbay_host.plugins.environments import Environments, Needs, Progress, requirements_of
from plugbay_host.plugins.install.asks import asks_of, beyond, hosts_named
from plugbay_host.plugins.install.receipts import (
    Asks,
    Origin,
    Receipt,
    differences,
    origin_of,
    read_receipt,
    save,
)
from plugbay_host.plugins.install.sources import Fetched, Source, fetch, parse_source
from plugbay_host.plugins.install.tree import Digests, InstallError, Tree
from plugbay_host.plugins.kinds.container import require_runnable
from plugbay_host.plugins.market import Market
from plugbay_host.plugins.snapshot import ENTRY_POINT, Snapshot, take_snapshot
from plugbay_host.plugins.whereabouts import misplacement
from plugbay_host.settings import Settings
from plugbay_host.store.grants import Grants, grants_by_folder

KEPT_SECONDS = 3600
# The owner's pid comes first, so that what a killed process staged can be swept away.
_TOKEN = re.compile(r"\d{1,9}-[0-9a-f]{16}")


class Plan(BaseModel):
    token: str
    id: str
    name: str
    version: str
    origin: Origin
    asks: Asks
    # The hosts that its source names. It may reach others.
    hosts: list[str]
    # The prompts, personas and skills with which it would steer the agent.
    instructions: list[str]
    needs_plugins: list[str]
    # The version that is installed now, if one is.
    replaces: str | None
    # What the operator has yet to agree to.
    new: Asks
    up_to_date: bool
    warnings: list[str]


class _Record(BaseModel):
    plan: Plan
    receipt: Receipt
    previous: Receipt | None
    tree: str


@dataclass(frozen=True)
class Staged:
    plan: Plan
    receipt: Receipt
    previous: Receipt | None
    files: Path


class Staging:
    def __init__(self, home: Home, settings: Settings, environments: Environments | None = None) -> None:
        self.market = Market(home, settings.install.market)
        self._home = home
        self._settings = settings.install
        self._containers = settings.containers
        self._all_settings = settings
        self._environments = environments or Environments(home, settings)
        self._root = home.state / "staging"

    async def stage(
        self,
        source: Source,
        *,
        upgrading: str | None = None,
        from_terminal: bool = False,
        progress: Progress = lambda _: None,
    ) -> Plan:
        """Runs none of the plugin's code. Commit or discard the plan's token within the hour."""
        if source.is_remote and not (from_terminal or self._settings.allow_remote):
            raise InstallError(
                "Installing from git, a URL or the market is off, except with `plugbay install`. "
                "To turn it on, set allow_remote = true under [install] in plugbay.toml, and restart."
            )
        if source.kind == "folder":
            _refuse_overlap(self._home, Path(source.location))
        await run_sync(self.sweep)
        self._home.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        place = self._root / _new_token()
        place.mkdir(parents=True)
        try:
            timeout = self._settings.download_timeout
            fetched = await fetch(source, place / "unpacked", self.market, timeout, progress)
            progress("Checking")
            return await run_sync(self._plan, place, fetched, upgrading)
        except BaseException:
            shutil.rmtree(place, ignore_errors=True)
            raise

    def source_of(self, plugin_id: str, ref: str | None = None) -> Source:
        """Where the plugin came from last time."""
        if (origin := origin_of(self._home, plugin_id)) is None or origin.kind == "upload":
            _installed(self._home, plugin_id)
            raise InstallError(
                f"{plugin_id} has no source on record. Name one: plugbay upgrade {plugin_id} SOURCE"
            )
        prefix = "market:" if origin.kind == "market" else ""
        return parse_source(prefix + origin.source, ref or origin.ref)

    async def provide_packages(self, token: str, progress: Progress = lambda _: None) -> None:
        """Committing does this too. Do it first to see its progress."""
        staged = await run_sync(self._read, self._place(token))
        if self._all_settings.for_plugin(staged.plan.id).worker:
            return  # The worker builds its own.
        try:
            await self._environments.provide(await run_sync(take_snapshot, staged.files), progress)
        except PlugbayError as error:
            raise InstallError(f"{staged.plan.id} was not installed: {error}") from None

    def plan(self, token: str) -> Plan:
        return self._read(self._place(token)).plan

    @contextmanager
    def claim(self, token: str) -> Iterator[Staged]:
        """Use a plan up. It becomes this process's, and no one can commit it again."""
        place = self._place(token).rename(self._root / _new_token())
        try:
            yield self._read(place)
        finally:
            shutil.rmtree(place, ignore_errors=True)

    def discard(self, token: str) -> None:
        with suppress(InstallError):
            shutil.rmtree(self._place(token), ignore_errors=True)

    def sweep(self) -> None:
        for place in self._root.glob("*"):
            with suppress(OSError, ValueError):
                owner = int(place.name.partition("-")[0])
                if not psutil.pid_exists(owner) or time.time() - place.stat().st_mtime > KEPT_SECONDS:
                    shutil.rmtree(place)

    def _place(self, token: str) -> Path:
        if not _TOKEN.fullmatch(token) or not (self._root / token / "plan.json").exists():
            raise InstallError(
                "That plan was used, discarded or left for over an hour. Stage the plugin again."
            )
        return self._root / token

    def _read(self, place: Path) -> Staged:
        record = _Record.model_validate_json((place / "plan.json").read_bytes())
        return Staged(record.plan, record.receipt, record.previous, place / "plugin" / record.tree)

    def _plan(self, place: Path, fetched: Fetched, upgrading: str | None) -> Plan:
        origin = fetched.origin
        root = _plugin_in(place / "unpacked", origin.source)
        # A plugin without a manifest takes its folder's name as its id.
        name = upgrading or (fetched.name if root.name == "unpacked" else root.name)
        (place / "plugin").mkdir()
        files = root.rename(place / "plugin" / _folder_name(name, fallback="plugin"))
        try:
            snapshot = take_snapshot(files)
            needs = requirements_of(snapshot)
            instructions = list(instructions_in(snapshot))
            require_runnable(snapshot.manifest, snapshot.sources, self._containers)
        except PlugbayError as error:
            raise InstallError(str(error).replace(str(files), origin.source)) from None
        manifest = snapshot.manifest
        _refuse_internals(snapshot, needs)
        if problem := misplacement(manifest, self._all_settings):
            raise InstallError(problem)
        if upgrading and manifest.id != upgrading:
            raise InstallError(
                f"{origin.source} is {manifest.id}, not {upgrading}. Use `plugbay install` for it."
            )

        previous = read_receipt(self._home, manifest.id)
        folder, installed = _destination(self._home, manifest.id, previous, is_upgrade=bool(upgrading))
        if previous and previous.folder != folder.name:
            previous = None
        digests = {name: Tree(files).digest(name) or "" for name in sorted(Tree(files).names())}
        origin.sha256 = origin.sha256 or _sha256(digests)
        asks = asks_of(snapshot, needs)
        warnings = [text.replace(str(files), origin.source) for text in (*manifest.warnings, *needs.warnings)]
        if fetched.listed_as not in (None, manifest.id):
            if installed and not upgrading:
                raise InstallError(
                    f"The market's {origin.source} claims the id of the installed {manifest.id}."
                )
            warnings.append(f"The market lists it as {fetched.listed_as}, but its id is {manifest.id}.")
        data = [name for name in digests if fetched.is_used and not is_code(files, name)]
        if set(data) - {CONFIG_NAME}:
            warnings.append(
                "This copy has been run, so its files other than code count as data: no upgrade or uninstall "
                "replaces or removes them. To have them upgraded, install a clean copy or `plugbay pack` it."
            )
        # Only the store says which privileges were agreed to: a folder that is merely there has none.
        granted = grants_by_folder(self._home.database) if installed and asks.privileges else {}
        privileges = granted.get(folder.name, Grants()).privileges
        plan = Plan(
            token=place.name,
            id=manifest.id,
            name=manifest.name,
            version=manifest.version,
            origin=origin,
            asks=asks,
            hosts=hosts_named(snapshot) if asks.network else [],
            instructions=instructions,
            needs_plugins=sorted(manifest.plugin_dependencies),
            replaces=_version(installed, previous) if installed else None,
            new=beyond(asks, _agreed(installed, previous).model_copy(update={"privileges": privileges})),
            up_to_date=bool(installed and previous and _is_same(previous, origin, digests, folder)),
            warnings=warnings,
        )
        receipt = Receipt(
            id=plan.id,
            folder=folder.name,
            version=plan.version,
            origin=origin,
            asks=asks,
            files=digests,
            data=data,
        )
        save(place / "plan.json", _Record(plan=plan, receipt=receipt, previous=previous, tree=files.name))
        return plan


def _new_token() -> str:
    return f"{os.getpid()}-{os.urandom(8).hex()}"


def _folder_name(name: str, fallback: str) -> str:
    usable = name and name.isprintable() and "/" not in name and not name.startswith(".")
    return name if usable else fallback


def _plugin_in(root: Path, label: str) -> Path:
    if is_plugin_folder(root):
        return root
    found = sorted(folder for folder in root.iterdir() if folder.is_dir() and is_plugin_folder(folder))
    if len(found) > 1:
        names = ", ".join(folder.name for folder in found[:10])
        raise InstallError(f"{label}: holds several plugins ({names}). Install each from its own folder.")
    if not found:
        raise InstallError(
            f"{label}: is not a plugin. It has no {ENTRY_POINT}, at its root or one folder down."
        )
    return found[0]


def _refuse_overlap(home: Home, folder: Path) -> None:
    if home.root.is_relative_to(folder):
        raise InstallError(
            f"{folder}: contains the home, whose keys and data would be copied into the plugin. "
            "Name a home outside it with --home."
        )
    if folder.is_relative_to(home.plugins.resolve()):
        raise InstallError(
            f"{folder}: is in plugins/ already, and its data would be taken for shipped files. "
            "`plugbay reload` runs it as it is; to install or upgrade, name a clean copy."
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


def _installed(home: Home, plugin_id: str) -> Found:
    if found := discover(home).get(plugin_id):
        return found
    raise UnknownPlugin(f"{plugin_id} is not installed. `plugbay install SOURCE` installs a plugin.")


def _destination(
    home: Home, plugin_id: str, previous: Receipt | None, *, is_upgrade: bool
) -> tuple[Path, Found | None]:
    """The plugin's folder, and what is installed there."""
    folder = home.plugins / (previous.folder if previous else plugin_id)
    installed = _installed(home, plugin_id) if is_upgrade else discover(home).get(plugin_id)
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


def _agreed(installed: Found | None, previous: Receipt | None) -> Asks:
    if installed and previous and previous.origin:
        return previous.asks
    # The operator put it there by hand, and so agreed to what it asks.
    with suppress(PlugbayError):
        if installed:
            snapshot = take_snapshot(installed.folder)
            return asks_of(snapshot, requirements_of(snapshot))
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
