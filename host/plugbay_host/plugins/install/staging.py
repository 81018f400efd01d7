"""The first step of an install: get the files, and keep them with their plan until someone agrees to it.

A staged plugin is a folder in the home's state, so one process can stage what another commits.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from anyio.to_thread import run_sync

from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.plugins.discovery import find, is_plugin_folder
from plugbay_host.plugins.environments import Environments, Progress
from plugbay_host.plugins.install.receipts import origin_of, save
from plugbay_host.plugins.install.sources import Fetched, Source, fetch, parse_source
from plugbay_host.plugins.install.tree import InstallError
from plugbay_host.plugins.market import Market
from plugbay_host.plugins.snapshot import ENTRY_POINT, take_snapshot
from plugbay_host.settings import Settings
lazy from plugbay_host.plugins.install.planning import Plan as Plan
lazy from plugbay_host.plugins.install.planning import Staged as Staged
lazy from plugbay_host.plugins.install.planning import make_plan

KEPT_SECONDS = 3600
# The owner's pid comes first, so that what a killed process staged can be swept away.
_TOKEN = re.compile(r"\d{1,9}-[0-9a-f]{16}")


class Staging:
    def __init__(self, home: Home, settings: Settings, environments: Environments | None = None) -> None:
        self.market = Market(home, settings.install.market)
        self._home = home
        self._settings = settings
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
        if source.is_remote and not (from_terminal or self._settings.install.allow_remote):
            raise InstallError(
                "Installing from git, a URL or the market is off, except with `plugbay install`. "
                "To turn it on, set allow_remote = true under [install] in plugbay.toml, and restart."
            )
        if upgrading:
            await run_sync(find, self._home, upgrading)
        if source.kind == "folder":
            _refuse_overlap(self._home, Path(source.location))
        await run_sync(self.sweep)
        self._home.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        place = self._root / _new_token()
        place.mkdir(parents=True)
        try:
            timeout = self._settings.install.download_timeout
            fetched = await fetch(source, place / "unpacked", self.market, timeout, progress)
            progress("Checking")
            return await run_sync(self._plan, place, fetched, upgrading)
        except BaseException:
            shutil.rmtree(place, ignore_errors=True)
            raise

    def source_of(self, plugin_id: str, ref: str | None = None) -> Source:
        """Where the plugin came from last time."""
        if (origin := origin_of(self._home, plugin_id)) is None or origin.kind == "upload":
            find(self._home, plugin_id)
            raise InstallError(
                f"{plugin_id} has no source on record. Name one: plugbay upgrade {plugin_id} SOURCE"
            )
        prefix = "market:" if origin.kind == "market" else ""
        return parse_source(prefix + origin.source, ref or origin.ref)

    async def provide_packages(self, token: str, progress: Progress = lambda _: None) -> None:
        """Committing does this too. Do it first to see its progress."""
        staged = await run_sync(self._read, self._place(token))
        if self._settings.for_plugin(staged.plan.id).worker:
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
        staged = Staged.model_validate_json((place / "plan.json").read_bytes())
        staged.files = place / "plugin" / staged.files.name  # A claim moves them.
        return staged

    def _plan(self, place: Path, fetched: Fetched, upgrading: str | None) -> Plan:
        root = _plugin_in(place / "unpacked", fetched.origin.source)
        # A plugin without a manifest takes its folder's name as its id.
        name = upgrading or (fetched.name if root.name == "unpacked" else root.name)
        (place / "plugin").mkdir()
        files = root.rename(place / "plugin" / _folder_name(name))
        staged = make_plan(self._home, self._settings, place.name, files, fetched, upgrading)
        save(place / "plan.json", staged)
        return staged.plan


def _new_token() -> str:
    return f"{os.getpid()}-{os.urandom(8).hex()}"


def _folder_name(name: str) -> str:
    usable = name and name.isprintable() and "/" not in name and not name.startswith(".")
    return name if usable else "plugin"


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
