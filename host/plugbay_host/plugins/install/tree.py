"""Files by name below a folder that a plugin can write to. No link in it is ever followed."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from plugbay_host.beneath import OPEN_FOLDER
from plugbay_host.errors import PlugbayError

# The sha256 of each file, by its path with forward slashes.
Digests = dict[str, str]


class InstallError(PlugbayError):
    """An install, upgrade or removal was refused or has failed. The home is as it was."""


@dataclass(frozen=True)
class Tree:
    root: Path

    def mode(self, name: str) -> int | None:
        try:
            with self._beside(name) as (folder, leaf):
                return os.stat(leaf, dir_fd=folder, follow_symlinks=False).st_mode
        except OSError:
            return None

    def has(self, name: str) -> bool:
        return self.mode(name) is not None

    def digest(self, name: str) -> str | None:
        """None unless it is a regular file that can be read."""
        with suppress(OSError), self._beside(name) as (folder, leaf):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(leaf, "rb", opener=lambda path, _: os.open(path, flags, dir_fd=folder)) as file:
                if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    return hashlib.file_digest(file, "sha256").hexdigest()
        return None

    def obstacle(self, name: str) -> str | None:
        """The link or file that stands where `name` needs a folder."""
        for parent in map(str, reversed(PurePosixPath(name).parents[:-1])):
            if (mode := self.mode(parent)) is not None and not stat.S_ISDIR(mode):
                return parent
        return None

    def is_link(self, name: str) -> bool:
        return stat.S_ISLNK(self.mode(name) or 0)

    def names(self, *, with_folders: bool = False) -> Iterator[str]:
        """A link to a folder counts as a folder, and is not entered."""
        if self.root.is_dir():
            for top, folders, files, _ in os.fwalk(self.root):
                found = files + folders if with_folders else files
                yield from ((Path(top) / name).relative_to(self.root).as_posix() for name in found)

    def move(self, name: str, to: Tree) -> None:
        with self._beside(name) as (here, leaf), to._beside(name, create=True) as (there, _):
            os.rename(leaf, leaf, src_dir_fd=here, dst_dir_fd=there)

    def prune(self, name: str) -> None:
        """Remove the folders that held only `name`."""
        with suppress(OSError):
            for parent in PurePosixPath(name).parents[:-1]:
                with suppress(FileNotFoundError), self._beside(str(parent)) as (folder, leaf):
                    os.rmdir(leaf, dir_fd=folder)

    @contextmanager
    def _beside(self, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        *parents, leaf = name.split("/")
        if create:
            self.root.mkdir(parents=True, exist_ok=True)
        folder = os.open(self.root, OPEN_FOLDER)
        try:
            for parent in parents:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(parent, dir_fd=folder)
                folder, outer = os.open(parent, OPEN_FOLDER, dir_fd=folder), folder
                os.close(outer)
            yield folder, leaf
        finally:
            os.close(folder)
