"""Turns changes under `plugins/` into reloads, config updates, and plugins added or removed."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Final

lazy from watchfiles import awatch
lazy from watchfiles._rust_notify import WatchfilesRustInternalError

from plugbay_host.home import Home
from plugbay_host.logs import get_logger
from plugbay_host.plugins.config_file import CONFIG_NAME
from plugbay_host.plugins.kinds import MARKERS
from plugbay_host.plugins.kinds.python import ENTRY_POINT
from plugbay_host.plugins.manifest import PYTHON
from plugbay_host.plugins.snapshot import is_source
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.fleet import Fleet
from plugbay_host.runtime.plugin import Plugin

# A save, a copy or a checkout is several changes. Act once they have paused for this long.
_QUIET_MS: Final = 100
_LONGEST_BATCH_MS: Final = 3000
_LONGEST_RETRY_SECONDS: Final = 5

log = get_logger()


class Watcher:
    def __init__(self, home: Home, fleet: Fleet, background: Background) -> None:
        self._root = home.plugins
        self._fleet = fleet
        self._background = background
        self._stop = asyncio.Event()
        # The real place of each plugin folder that is a link, which the system does not watch through.
        self._links: dict[Path, Path] = {}

    async def __aenter__(self) -> None:
        self._watching = self._background.spawn(self._run())

    async def __aexit__(self, *_: object) -> None:
        self._stop.set()
        self._watching.cancel()
        await asyncio.wait([self._watching])

    async def _run(self) -> None:
        failed = 0
        try:
            while not self._stop.is_set():
                self._root.mkdir(exist_ok=True)
                try:
                    await self._watch()
                except* WatchfilesRustInternalError as failures:
                    # Even a read of a file whose name is not UTF-8 ends the watch, so this may recur at once.
                    if (failed := failed + 1) == 1:
                        log.warning(
                            f"{failures.exceptions[0]}. If a name there is not UTF-8, rename it. "
                            f"Until then, a change may take {_LONGEST_RETRY_SECONDS} s to be noticed."
                        )
                    await asyncio.sleep(min(failed / 4, _LONGEST_RETRY_SECONDS))
                    await self._catch_up()
        except OSError as error:
            log.error(f"{self._root} is no longer watched: {error}. Use `plugbay reload`, or restart.")

    async def _watch(self) -> None:
        """Return when the watch has to be set up anew."""
        self._links = self._find_links()
        watched = self._root.stat()
        caught_up = False
        async for changes in awatch(
            self._root,
            *self._links,
            watch_filter=None,
            step=_QUIET_MS,
            debounce=_LONGEST_BATCH_MS,
            stop_event=self._stop,
            rust_timeout=_QUIET_MS * 6,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if not (self._root.exists() and os.path.samestat(watched, self._root.stat())):
                await asyncio.sleep(_QUIET_MS / 1000)  # Its replacement may be one rename away.
                return
            if not caught_up:
                caught_up = True
                await self._catch_up()
            if changes:
                await self._apply({self._in_home(Path(path)) for _, path in changes})
                if self._links != self._find_links():
                    return

    async def _catch_up(self) -> None:
        """For what changed while nothing watched. An unchanged plugin is left alone."""
        await self._fleet.scan()
        for plugin in self._fleet.plugins.values():
            plugin.source_changed(set())
            plugin.config_changed()

    async def _apply(self, paths: set[Path]) -> None:
        by_folder: dict[Path, set[Path]] = {}
        for path in paths:
            if path != self._root and path.is_relative_to(self._root):
                by_folder.setdefault(self._root / path.relative_to(self._root).parts[0], set()).add(path)
        plugins = {plugin.found.folder: plugin for plugin in self._fleet.plugins.values()}
        if any(
            _may_change_listing(folder, changed, plugins.get(folder)) for folder, changed in by_folder.items()
        ):
            await self._fleet.scan()
        for folder, changed in by_folder.items():
            if plugin := plugins.get(folder):
                if folder in changed:  # Perhaps replaced as a whole.
                    plugin.source_changed(set())
                elif sources := set(_sources(folder, changed)):
                    plugin.source_changed(sources)
                if not changed.isdisjoint((folder, folder / CONFIG_NAME)):
                    plugin.config_changed()

    def _find_links(self) -> dict[Path, Path]:
        entries = [Path(entry.path) for entry in os.scandir(self._root) if entry.is_symlink()]
        return {link.resolve(): link for link in entries if link.is_dir()}

    def _in_home(self, path: Path) -> Path:
        for target, link in self._links.items():
            if path.is_relative_to(target):
                return link / path.relative_to(target)
        return path


def _may_change_listing(folder: Path, changed: set[Path], plugin: Plugin | None) -> bool:
    """A scan reads every manifest, and the usual edit, of a sound plugin's code, needs none."""
    deciding = {folder, *(folder / name for name in (*MARKERS, CONFIG_NAME))}
    found = plugin.found if plugin else None
    if found and found.manifest and PYTHON in found.manifest.kinds and (folder / ENTRY_POINT).is_file():
        deciding.remove(folder / ENTRY_POINT)
    return not changed.isdisjoint(deciding)


def _sources(folder: Path, changed: set[Path]) -> Iterator[Path]:
    for path in changed:
        # A package that is moved in or out is reported as one change, to its directory.
        may_be_folder = not (path.suffix or path.is_file())
        if (may_be_folder and is_source(folder, path, is_folder=True)) or (
            not path.is_dir() and is_source(folder, path)
        ):
            yield path
