"""A plugin's code at one moment, so that later edits cannot leak into a running generation."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgpack

from plugbay_host.errors import PlugbayError
from plugbay_host.files import UnreadableFile, read_file, write_atomically
from plugbay_host.plugins.manifest import MANIFEST_NAME, Manifest, parse_manifest, read_manifest

ENTRY_POINT = "plugin.py"
REQUIREMENTS_NAME = "requirements.txt"
WHEELS_NAME = "wheels"
MAX_REQUIREMENTS_BYTES = 2**20
MAX_WHEELS = 1000
MAX_WHEEL_BYTES = 2**30
MAX_SOURCE_FILES = 5000
MAX_SOURCE_BYTES = 32 * 2**20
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
    manifest_data: bytes | None = field(default=None, repr=False)
    # None if there is no `requirements.txt`, or the manifest lists packages instead.
    requirements_data: bytes | None = field(default=None, repr=False)
    # The SHA-256 of each bundled wheel, by file name.
    wheels: dict[str, str] = field(default_factory=dict, repr=False)


def take_snapshot(folder: Path) -> Snapshot:
    """Raises `SnapshotError` or `ManifestError`. The digest covers exactly what `is_source` accepts."""
    if not folder.is_dir():
        raise SnapshotError(
            f"{folder}: is not a folder. Name the folder that holds the plugin's {ENTRY_POINT}."
        )
    manifest_data = read_manifest(folder)
    manifest = parse_manifest(manifest_data, folder)
    data_is_code = _data_is_package(folder)
    try:
        sources = _read_sources(folder, with_data=data_is_code)
        requirements = None if manifest.packages else _read_requirements(folder)
        wheels = _hash_wheels(folder / WHEELS_NAME)
        content = [manifest_data, sorted(sources.items()), requirements, wheels]
        digest = hashlib.sha256(msgpack.packb(content)).hexdigest()
        # `data/` can hold any number of files, so it is walked only for a plugin that imports from it.
        if not data_is_code and any(map(_IMPORTS_DATA.search, sources.values())):
            sources = _read_sources(folder, with_data=True) | sources
    except UnreadableFile as error:
        raise SnapshotError(str(error)) from None
    except OSError as error:
        raise SnapshotError(f"{folder}: {error}. Restore the plugin's files, then reload.") from None
    if ENTRY_POINT not in sources:
        raise SnapshotError(
            f"{folder / ENTRY_POINT}: is missing, or links out of the folder. Put the plugin's code there."
        )
    return Snapshot(digest, folder, manifest, sources, manifest_data, requirements, wheels)


def is_source(folder: Path, path: Path) -> bool:
    """Whether a change to `path`, which need not exist any more, calls for a reload."""
    root = next((root for root in (folder, folder.resolve()) if root in path.parents), None)
    if root is None:
        return False
    *parents, name = path.relative_to(root).parts
    if not parents and name in (MANIFEST_NAME, REQUIREMENTS_NAME):
        return True
    if parents == [WHEELS_NAME] and _is_wheel(name):
        return True
    if not _is_module(name) or len(parents) > MAX_DEPTH:
        return False
    if parents[:1] == ["data"] and [*parents, name] != ["data", "__init__.py"] and not _data_is_package(root):
        return False
    return not any(_is_skipped(root.joinpath(*parents[: depth + 1])) for depth in range(len(parents)))


class SnapshotStore:
    """Snapshots kept across restarts, so that a host started over broken source has code to serve."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def save(self, snapshot: Snapshot) -> None:
        path = self._path(snapshot.digest)
        packed = msgpack.packb(
            [snapshot.sources, snapshot.manifest_data, snapshot.requirements_data, snapshot.wheels]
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
        sources, manifest_data, requirements, wheels = msgpack.unpackb(packed)
        manifest = parse_manifest(manifest_data, folder)
        return Snapshot(digest, folder, manifest, sources, manifest_data, requirements, wheels)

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
    dir_fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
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


def _read_sources(folder: Path, *, with_data: bool) -> dict[str, bytes]:
    root = folder.resolve()
    sources: dict[str, bytes] = {}
    links: dict[str, str] = {}
    size = 0
    for path, dir_fd in _modules(root, with_data):
        name = path.relative_to(root).as_posix()
        if path.is_symlink():
            links[name] = os.path.relpath(os.path.realpath(path), root)
        else:
            sources[name] = read_file(path, MAX_SOURCE_BYTES, dir_fd=dir_fd)
            size += len(sources[name])
        _check_limits(folder, len(sources) + len(links), size)
    # A link is never opened: it counts only if it names a file that was read in its own right.
    sources |= {name: sources[target] for name, target in links.items() if target in sources}
    _check_limits(folder, len(sources), sum(map(len, sources.values())))
    return sources


def _check_limits(folder: Path, count: int, size: int) -> None:
    if count > MAX_SOURCE_FILES or size > MAX_SOURCE_BYTES:
        raise SnapshotError(
            f"{folder}: holds more than {MAX_SOURCE_FILES:,} Python files or {MAX_SOURCE_BYTES >> 20} MiB of "
            "them. Declare bundled libraries as dependencies, and move generated files to data/."
        )


def _modules(root: Path, with_data: bool) -> Iterator[tuple[Path, int]]:
    # `fwalk` holds each folder open, so swapping one for a link mid-walk leads nowhere.
    for top, folders, files, dir_fd in os.fwalk(root):
        here = Path(top)
        if here == root and not with_data and "data" in folders:
            folders.remove("data")
        too_deep = len(here.parts) - len(root.parts) >= MAX_DEPTH
        folders[:] = [] if too_deep else [name for name in folders if not _is_skipped(here / name)]
        yield from ((here / name, dir_fd) for name in files if _is_module(name))


def _is_module(name: str) -> bool:
    # Dot files are editors' locks and macOS's `._` litter.
    return name.endswith(".py") and not name.startswith(".") and name.isprintable()


def _is_skipped(folder: Path) -> bool:
    return (
        folder.name.startswith(".")
        or folder.name in ("__pycache__", "node_modules")
        or not folder.name.isprintable()
        or os.path.lexists(folder / "pyvenv.cfg")
    )


def _data_is_package(folder: Path) -> bool:
    return os.path.lexists(folder / "data" / "__init__.py")
