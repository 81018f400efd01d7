"""A plugin's code at one moment, so that later edits cannot leak into a running generation."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import msgpack

from plugbay_host.beneath import OPEN_FOLDER
from plugbay_host.errors import PlugbayError
from plugbay_host.files import UnreadableFile, read_file, write_atomically
from plugbay_host.plugins.foreign import foreign_import, needs_porting
from plugbay_host.plugins.kinds import KINDS, MANIFEST_NAMES, Papers, manifest_from, manifest_of, papers_of
from plugbay_host.plugins.kinds.base import Kind
from plugbay_host.plugins.kinds.python import ENTRY_POINT as ENTRY_POINT
from plugbay_host.plugins.manifest import MANIFEST_NAME, PYTHON, Manifest, ManifestError

REQUIREMENTS_NAME = "requirements.txt"
WHEELS_NAME = "wheels"
MAX_REQUIREMENTS_BYTES = 2**20
MAX_WHEELS = 1000
MAX_WHEEL_BYTES = 2**30
MAX_SOURCE_FILES = 5000
MAX_SOURCE_BYTES = 32 * 2**20
MAX_BULKY_FILES = 30_000
MAX_BULKY_BYTES = 256 * 2**20
MAX_DEPTH = 32

_IMPORTS_DATA = re.compile(rb"(?:from|import) [\w.]{0,200}\bdata\b")


class SnapshotError(PlugbayError):
    """A plugin's code cannot be read, from its folder or from the store."""


@dataclass(frozen=True)
class Snapshot:
    digest: str
    folder: Path
    manifest: Manifest
    sources: dict[str, bytes] = field(repr=False)
    papers: Papers = field(repr=False)
    # None if there is no `requirements.txt`, or the manifest lists packages instead.
    requirements_data: bytes | None = field(default=None, repr=False)
    # The SHA-256 of each bundled wheel, by file name.
    wheels: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def manifest_data(self) -> bytes | None:
        return self.papers.data

    @property
    def modules(self) -> dict[str, bytes]:
        """What a Python runner imports from. Other kinds have none."""
        if PYTHON not in self.manifest.kinds:
            return {}
        return {name: source for name, source in self.sources.items() if name.endswith(".py")}


class _Selection(NamedTuple):
    """Some of a folder's files. `takes` is asked about each name, and about each folder as "lib/"."""

    takes: Callable[[str], bool]
    what: str = "Python files"
    most_files: int = MAX_SOURCE_FILES
    most_bytes: int = MAX_SOURCE_BYTES


def take_snapshot(folder: Path) -> Snapshot:
    """Raises `SnapshotError` or `ManifestError`. The digest covers exactly what `is_source` accepts."""
    if not folder.is_dir():
        raise SnapshotError(
            f"{folder}: is not a folder. Name the folder that holds the plugin's {ENTRY_POINT}."
        )
    papers = papers_of(folder)
    manifest = manifest_from(papers, folder)
    is_python, data_is_code = PYTHON in manifest.kinds, _data_is_package(folder)
    sources: dict[str, bytes] = {}
    requirements, wheels = None, {}
    try:
        for selection in _selections(manifest, with_data=data_is_code):
            sources |= _read_sources(folder, selection)
        if _has_environment(manifest):
            requirements = None if manifest.packages else _read_requirements(folder)
            wheels = _hash_wheels(folder / WHEELS_NAME)
        content = [list(papers), sorted(sources.items()), requirements, wheels]
        digest = hashlib.sha256(msgpack.packb(content)).hexdigest()
        # `data/` can hold any number of files, so it is walked only for a plugin that imports from it.
        if is_python and not data_is_code and any(map(_IMPORTS_DATA.search, sources.values())):
            sources = _read_sources(folder, _modules(with_data=True)) | sources
    except UnreadableFile as error:
        raise SnapshotError(str(error)) from None
    except OSError as error:
        raise SnapshotError(f"{folder}: {error}. Restore the plugin's files, then reload.") from None
    if not manifest.kinds or (is_python and ENTRY_POINT not in sources):
        raise SnapshotError(
            f"{folder / ENTRY_POINT}: is missing, or links out of the folder. Put the plugin's code there."
        )
    if is_python and (system := foreign_import(sources[ENTRY_POINT], sources)):
        raise SnapshotError(f"{folder / ENTRY_POINT}: {needs_porting(system)}")
    return Snapshot(digest, folder, manifest, sources, papers, requirements, wheels)


def is_source(folder: Path, path: Path, *, is_folder: bool = False) -> bool:
    """Whether a change to `path`, which need not exist any more, calls for a reload."""
    root = next((root for root in (folder, folder.resolve()) if root in path.parents), None)
    if root is None:
        return False
    *parents, last = parts = path.relative_to(root).parts
    name, manifest = "/".join(parts) + "/" * is_folder, _manifest_in(root)
    if name in (MANIFEST_NAME, manifest.file, ENTRY_POINT):
        return True
    is_package = name == REQUIREMENTS_NAME or (parents == [WHEELS_NAME] and _is_wheel(last))
    if is_package and _has_environment(manifest):
        return True
    steps = [*("/".join(parts[:depth]) + "/" for depth in range(1, len(parts))), name]
    with_data = name == "data/__init__.py" or _data_is_package(root)
    return any(
        all(_is_taken(root, step, selection) for step in steps)
        for selection in _selections(manifest, with_data=with_data)
    )


class SnapshotStore:
    """Snapshots kept across restarts, so that a host started over broken source has code to serve."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def save(self, snapshot: Snapshot) -> None:
        path = self._path(snapshot.digest)
        packed = msgpack.packb(
            [snapshot.sources, list(snapshot.papers), snapshot.requirements_data, snapshot.wheels]
        )
        content = hashlib.sha256(packed).digest() + packed
        try:
            if not (path.exists() and path.read_bytes() == content):
                self.directory.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content, 0o600)
        except OSError as error:
            raise SnapshotError(f"{path}: {error.strerror}. Free space there, or allow writing.") from None

    def load(self, digest: str, folder: Path) -> Snapshot:
        path = self._path(digest)
        try:
            content = path.read_bytes()
        except OSError as error:
            raise SnapshotError(f"{path}: {error.strerror}. Reload the plugin from its folder.") from None
        checksum, packed = content[:32], content[32:]
        if hashlib.sha256(packed).digest() != checksum:
            raise SnapshotError(f"{path}: is damaged. Reload the plugin from its folder.")
        sources, fields, requirements, wheels = msgpack.unpackb(packed)
        papers = Papers(*fields)
        return Snapshot(digest, folder, manifest_from(papers, folder), sources, papers, requirements, wheels)

    def prune(self, keep: set[str]) -> None:
        for path in self.directory.glob("*.snapshot"):
            if path.stem not in keep:
                path.unlink(missing_ok=True)

    def _path(self, digest: str) -> Path:
        return self.directory / f"{digest}.snapshot"


def _read_requirements(folder: Path) -> bytes | None:
    try:
        return read_file(folder / REQUIREMENTS_NAME, MAX_REQUIREMENTS_BYTES)
    except FileNotFoundError:
        return None


def _hash_wheels(folder: Path) -> dict[str, str]:
    if folder.is_symlink():
        raise UnreadableFile(f"{folder}: is a link. Replace it with the folder itself.")
    if not folder.is_dir():
        return {}
    dir_fd = os.open(folder, OPEN_FOLDER)
    try:
        sizes = {entry.name: entry.stat(follow_symlinks=False).st_size for entry in os.scandir(dir_fd)}
        names = sorted(filter(_is_wheel, sizes))
        if len(names) > MAX_WHEELS or sum(sizes[name] for name in names) > MAX_WHEEL_BYTES:
            raise SnapshotError(
                f"{folder}: holds more than {MAX_WHEELS:,} wheels or {MAX_WHEEL_BYTES >> 30} GiB of them. "
                "Move them to a folder named in packages.wheels."
            )
        return {
            name: hashlib.sha256(read_file(folder / name, MAX_WHEEL_BYTES, dir_fd=dir_fd)).hexdigest()
            for name in names
        }
    finally:
        os.close(dir_fd)


def _is_wheel(name: str) -> bool:
    return name.endswith(".whl") and not name.startswith(".") and name.isprintable()


def _manifest_in(folder: Path) -> Manifest:
    """An upgrade asks once for each file, so it is kept. Without a usable one, a Python plugin's."""
    stamps = []
    for path in (folder, *(folder / name for name in MANIFEST_NAMES)):
        with suppress(OSError):
            status = path.stat()
            stamps.append((status.st_ino, status.st_ctime_ns, status.st_size))
    return _manifest_at(folder, tuple(stamps))


@lru_cache(16)
def _manifest_at(folder: Path, stamps: object) -> Manifest:
    with suppress(ManifestError):
        if (manifest := manifest_of(folder)).kinds:
            return manifest
    return Manifest(folder.name)


def _has_environment(manifest: Manifest) -> bool:
    return any(KINDS[name].has_environment for name in manifest.kinds)


def _selections(manifest: Manifest, *, with_data: bool) -> Iterator[_Selection]:
    # An environment's wheels are pinned by their hashes.
    elsewhere = {manifest.file, f"{WHEELS_NAME}/" if _has_environment(manifest) else ""}

    def covers(kind: Kind, name: str) -> bool:
        return name not in elsewhere and kind.covers(manifest, name)

    for kind in map(KINDS.__getitem__, manifest.kinds):
        if kind.name == PYTHON:
            yield _modules(with_data=with_data)
        else:
            limits = (MAX_BULKY_FILES, MAX_BULKY_BYTES) if kind.bulky else ()
            yield _Selection(partial(covers, kind), "files", *limits)


def _modules(*, with_data: bool) -> _Selection:
    def takes(name: str) -> bool:
        last = name.rstrip("/").rpartition("/")[2]
        if last.startswith("."):  # Such as editors' locks and macOS's `._` litter.
            return False
        if name.endswith("/"):
            return last != "node_modules" and (with_data or name != "data/")
        return name.endswith(".py")

    return _Selection(takes)


def _is_taken(root: Path, name: str, selection: _Selection) -> bool:
    if not (name.isprintable() and name.count("/") <= MAX_DEPTH and selection.takes(name)):
        return False
    if name.endswith("/"):
        return not (f"/{name}".endswith("/__pycache__/") or os.path.lexists(root / name / "pyvenv.cfg"))
    return True


def _read_sources(folder: Path, selection: _Selection) -> dict[str, bytes]:
    root = folder.resolve()
    sources: dict[str, bytes] = {}
    links: dict[str, str] = {}
    size = 0
    for name, dir_fd in _walk(root, selection):
        path = root / name
        if path.is_symlink():
            links[name] = os.path.relpath(os.path.realpath(path), root)
        else:
            sources[name] = read_file(path, selection.most_bytes, dir_fd=dir_fd)
            size += len(sources[name])
        _check_limits(folder, selection, len(sources) + len(links), size)
    # A link is never opened: it counts only if it names a file that was read in its own right.
    sources |= {name: sources[target] for name, target in links.items() if target in sources}
    _check_limits(folder, selection, len(sources), sum(map(len, sources.values())))
    return sources


def _check_limits(folder: Path, selection: _Selection, count: int, size: int) -> None:
    _, what, most_files, most_bytes = selection
    if count > most_files or size > most_bytes:
        raise SnapshotError(
            f"{folder}: holds more than {most_files:,} {what} or {most_bytes >> 20} MiB of "
            "them. Declare bundled libraries as dependencies, and move generated files to data/."
        )


def _walk(root: Path, selection: _Selection) -> Iterator[tuple[str, int]]:
    # `fwalk` holds each folder open, so swapping one for a link mid-walk leads nowhere.
    for top, folders, files, dir_fd in os.fwalk(root):
        here = "".join(f"{part}/" for part in Path(top).relative_to(root).parts)
        folders[:] = [name for name in folders if _is_taken(root, f"{here}{name}/", selection)]
        yield from ((here + name, dir_fd) for name in files if _is_taken(root, here + name, selection))


def _data_is_package(folder: Path) -> bool:
    return os.path.lexists(folder / "data" / "__init__.py")
