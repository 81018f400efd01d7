"""Files that plugins leave for the operator, in `artifacts/` of each one's data folder.

The folder is the only record, so a file counts whoever wrote it, and a purge of the data takes it along.
"""

import asyncio
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath
from typing import Final

from plugbay_host.beneath import (
    MAX_DEPTH,
    OPEN_FOLDER,
    folder_beneath,
    is_plain_name,
    plain_path,
    read_beneath,
)
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.settings.pages import ArtifactSettings

FOLDER: Final = PurePosixPath("artifacts")


@dataclass(frozen=True, slots=True)
class Artifact:
    path: str
    size: int
    modified: float


@dataclass(frozen=True, slots=True)
class Listing:
    # Newest first.
    artifacts: list[Artifact]
    # False if the folder holds more than the limit, so that some are left out.
    complete: bool
    max_count: int
    max_file_bytes: int


class Artifacts:
    def __init__(
        self, home: Home, settings: ArtifactSettings, own_limit: Callable[[str], int | None]
    ) -> None:
        """`own_limit` gives the size to which a plugin's manifest holds each of its files."""
        self._own_limit = own_limit
        self._home = home
        self._settings = settings
        self._max_file_bytes = settings.max_file_mib << 20
        self._changing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def listing(self, plugin_id: str) -> Listing:
        return await asyncio.to_thread(self._listing, plugin_id)

    async def read(self, plugin_id: str, path: str, limit: int | None = None) -> bytes:
        """Raises FileNotFoundError or a PlugbayError."""
        root, relative = self._home.data_dir(plugin_id), FOLDER / plain_path(path)
        most = self._largest(plugin_id)
        return await asyncio.to_thread(read_beneath, root, relative, min(limit or most, most))

    async def save(self, plugin_id: str, path: str, content: bytes) -> Artifact:
        """When the plugin is at a limit it is refused: nothing is deleted to make room."""
        async with self._changing[plugin_id]:
            try:
                return await asyncio.to_thread(self._save, plugin_id, plain_path(path), content)
            except OSError as error:
                raise PlugbayError(f"{path!r} was not saved: {error.strerror or error}") from None

    async def delete(self, plugin_id: str, path: str) -> bool:
        async with self._changing[plugin_id]:
            try:
                await asyncio.to_thread(self._delete, plugin_id, FOLDER / plain_path(path))
            except FileNotFoundError:
                return False
            except OSError as error:
                raise PlugbayError(f"{path!r} was not deleted: {error.strerror or error}") from None
            return True

    def _largest(self, plugin_id: str) -> int:
        return min(self._own_limit(plugin_id) or self._max_file_bytes, self._max_file_bytes)

    def _listing(self, plugin_id: str) -> Listing:
        max_count = self._settings.max_count
        # Folders and links take time to look at too, and each artifact may have folders of its own.
        max_entries = max_count * MAX_DEPTH
        entries: list[Artifact | None] = []
        with suppress(FileNotFoundError), folder_beneath(self._home.data_dir(plugin_id), FOLDER) as folder:
            entries = list(islice(_walk(folder, PurePosixPath()), max_entries + 1))
        found = sorted(filter(None, entries), key=lambda each: (each.modified, each.path), reverse=True)
        complete = len(entries) <= max_entries and len(found) <= max_count
        return Listing(found[:max_count], complete, max_count, self._largest(plugin_id))

    def _save(self, plugin_id: str, path: PurePosixPath, content: bytes) -> Artifact:
        self._require_room(plugin_id, str(path), len(content))
        draft = f".{os.urandom(6).hex()}.tmp"
        with folder_beneath(self._home.data_dir(plugin_id), FOLDER / path.parent, create=True) as folder:
            created = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
            try:
                with os.fdopen(created, "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(created)
                    modified = os.fstat(created).st_mtime
                os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink(draft, dir_fd=folder)
                raise
        return Artifact(str(path), len(content), modified)

    def _require_room(self, plugin_id: str, path: str, size: int) -> None:
        limits = self._settings
        if size > self._max_file_bytes:
            raise PlugbayError(
                f"{path!r} is {size:,} bytes and the limit is {limits.max_file_mib} MiB. "
                "Split it, or raise artifacts.max_file_mib in plugbay.toml."
            )
        listing = self._listing(plugin_id)
        others = [each.size for each in listing.artifacts if each.path != path]
        if not listing.complete or len(others) >= limits.max_count:
            reached = f"max_count = {limits.max_count}"
        elif sum(others) + size > limits.max_mib << 20:
            reached = f"max_mib = {limits.max_mib}"
        else:
            return
        raise PlugbayError(
            f"{path!r} would pass the limit of {reached}. "
            "Delete some artifacts, or raise it under [artifacts] in plugbay.toml."
        )

    def _delete(self, plugin_id: str, relative: PurePosixPath) -> None:
        root = self._home.data_dir(plugin_id)
        with folder_beneath(root, relative.parent) as folder:
            os.unlink(relative.name, dir_fd=folder)
        with suppress(OSError):  # The first folder that is not empty ends it.
            for emptied in relative.parents[:-2]:
                with folder_beneath(root, emptied.parent) as folder:
                    os.rmdir(emptied.name, dir_fd=folder)


def _walk(folder: int, at: PurePosixPath) -> Iterator[Artifact | None]:
    """One item for every entry, None for what is no artifact, so that the caller can bound the work."""
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            path, mode = at / entry.name, status.st_mode if is_plain_name(entry.name) else 0
            yield Artifact(str(path), status.st_size, status.st_mtime) if stat.S_ISREG(mode) else None
            if stat.S_ISDIR(mode) and len(path.parts) < MAX_DEPTH:
                with suppress(OSError):  # The plugin may be changing it.
                    inner = os.open(entry.name, OPEN_FOLDER, dir_fd=folder)
                    try:
                        yield from _walk(inner, path)
                    finally:
                        os.close(inner)
