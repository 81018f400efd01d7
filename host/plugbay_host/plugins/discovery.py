"""Which plugins a home holds, and which folder has each id."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

from plugbay_host.errors import UnknownPlugin
from plugbay_host.home import Home
from plugbay_host.plugins.config_file import ConfigError, ConfigFile, enabled_in
from plugbay_host.plugins.kinds import MARKERS, manifest_from, papers_of
from plugbay_host.plugins.manifest import Manifest, ManifestError
from plugbay_host.plugins.snapshot import ENTRY_POINT, is_source
from plugbay_sdk.wording import suggest

# What Python makes of a name's bytes that are not UTF-8, as `unzip` leaves a zip from Chinese Windows.
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Found:
    """A plugin folder. `id` is its key in the listing; `blocked` means it must not run under its own."""

    id: str
    folder: Path
    manifest: Manifest | None = None
    error: str | None = None
    blocked: bool = False
    # The id that its manifest now has, if that is not the folder's.
    new_id: str | None = None


def discover(home: Home, known: Mapping[Path, str] = MappingProxyType({})) -> dict[str, Found]:
    """Every plugin folder, loadable or not. `known` maps the folders that are tied to an id."""
    claims: dict[str, list[Found]] = defaultdict(list)
    for folder in sorted(home.plugins.iterdir()) if home.plugins.is_dir() else ():
        if not is_reserved(folder.name) and (found := _inspect(folder, known.get(folder))):
            claims[found.id].append(found)

    listing: dict[str, Found] = {}
    losers: list[Found] = []
    for plugin_id, rivals in claims.items():
        listing[plugin_id], *others = _settle(rivals, known) if len(rivals) > 1 else rivals
        losers += others
    for loser in losers:
        key = known.get(loser.folder, loser.id)
        while key in listing:
            key += f"@{_printable(loser.folder.name)}"
        listing[key] = replace(loser, id=key)
    return dict(sorted(listing.items()))


def find(home: Home, plugin_id: str) -> Found:
    """For an id that someone has typed."""
    listing = discover(home)
    if plugin_id in listing:
        return listing[plugin_id]
    for found in listing.values():
        if found.folder.name == plugin_id:
            raise UnknownPlugin(f"{plugin_id!r} is a folder's name. Use its plugin's id: {found.id}")
    otherwise = f"It has: {', '.join(listing)}" if listing else "It has none; is this the right --home?"
    hint = suggest(plugin_id, listing, otherwise)
    raise UnknownPlugin(f"No plugin in {home.plugins} has the id {plugin_id!r}. {hint}")


def is_plugin_folder(folder: Path) -> bool:
    """Whether it holds a plugin, though perhaps a broken one."""
    return any((folder / marker).exists() for marker in MARKERS)


def is_reserved(folder_name: str) -> bool:
    """Whether a folder of this name in `plugins/` is passed over."""
    return folder_name.startswith(".") or folder_name.lower() in ("data", "__pycache__")


def is_code(folder: Path, name: str) -> bool:
    """Whether a file decides what the plugin does. Any other file may be the plugin's data."""
    return is_source(folder, folder / name)


def _inspect(folder: Path, pinned: str | None) -> Found | None:
    fallback_id = pinned or _printable(folder.name)
    try:
        if not folder.is_dir():
            return None
        papers = papers_of(folder)
        if papers.data is None and not papers.markers and not pinned:
            if nested := next(folder.glob(f"*/{ENTRY_POINT}"), None):
                hint = f"{nested}: is one folder too deep. Move {nested.parent.name!r} to {folder.parent}."
                return Found(fallback_id, folder, error=hint)
            return None
        manifest = manifest_from(papers, folder)
    except ManifestError as error:
        return Found(pinned or error.plugin_id or fallback_id, folder, error=str(error))
    except OSError as error:
        return Found(fallback_id, folder, error=f"{folder}: {error.strerror}. Let the host read it.")
    if not manifest.kinds:
        problem = (
            f"{folder}: there is no {ENTRY_POINT}. Put the plugin's code in a file of that name, "
            "or name a `command` in its manifest."
        )
        return Found(pinned or manifest.id, folder, error=problem)
    if _UNDECODED.search(folder.name):
        problem = f"{folder.parent / _printable(folder.name)}: the folder's name is not UTF-8. Rename it."
        return Found(manifest.id, folder, error=problem, blocked=True)
    if pinned and manifest.id != pinned:
        problem = (
            f"{folder}: its id has changed to {manifest.id!r}, which makes it another plugin. "
            f"Restore the id, or if you agree, run `plugbay approve {shlex.quote(pinned)}`."
        )
        return Found(pinned, folder, error=problem, new_id=manifest.id)
    return Found(manifest.id, folder, manifest)


def _settle(rivals: list[Found], known: Mapping[Path, str]) -> list[Found]:
    """Folders that claim one id. The first of the result is listed under it."""
    contenders = (
        [found for found in rivals if known.get(found.folder) == found.id]
        or [found for found in rivals if not found.error and _is_enabled(found.folder)]
        or [min(rivals, key=lambda found: found.error is not None)]
    )
    first = contenders[0]
    others = [_block(found, first) for found in rivals if found is not first]
    return [first if len(contenders) == 1 else _block(first, contenders[1]), *others]


def _block(found: Found, rival: Found) -> Found:
    clash = f"{found.folder}: the id {found.id!r} is also used by {rival.folder}. Remove or disable one."
    return replace(found, blocked=True, error=found.error or clash)


def _is_enabled(folder: Path) -> bool:
    try:
        return enabled_in(ConfigFile(folder).read())
    except ConfigError:
        return True


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)
