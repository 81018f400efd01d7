"""Relative paths beneath a folder that a plugin can write to. No link is followed on the way down."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Final

from plugbay_host.errors import PlugbayError
from plugbay_host.files import UnreadableFile, read_file

MAX_DEPTH: Final = 8
MAX_NAME_BYTES: Final = 255
OPEN_FOLDER: Final = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class BadPath(PlugbayError):
    """It is not a plain relative path."""


def is_plain_name(name: str) -> bool:
    """Not hidden, which rules out `..` too, and safe to show."""
    if not name or name.startswith(".") or "\\" in name or not name.replace("\u3000", " ").isprintable():
        return False
    return len(name.encode()) <= MAX_NAME_BYTES


def plain_path(text: str) -> PurePosixPath:
    names = text.split("/", MAX_DEPTH)
    if len(names) > MAX_DEPTH or not all(map(is_plain_name, names)):
        raise BadPath(
            f"{text[:100]!r} is not a plain relative path. Use up to {MAX_DEPTH} names joined by `/`, "
            "none of which starts with a dot or holds a backslash or a control character."
        )
    return PurePosixPath(text)


@contextmanager
def folder_beneath(root: Path, relative: PurePosixPath, *, create: bool = False) -> Iterator[int]:
    """The folder's descriptor. `root` itself may be a link: only the operator can have put one there."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in relative.parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            try:
                inner = os.open(name, OPEN_FOLDER, dir_fd=descriptor)
            except NotADirectoryError:
                raise UnreadableFile(
                    f"{root / relative}: {name} is a link or a file. Replace it with a folder."
                ) from None
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def read_beneath(root: Path, relative: PurePosixPath, limit: int) -> bytes:
    """Raises `FileNotFoundError` or `UnreadableFile`."""
    with folder_beneath(root, relative.parent) as folder:
        return read_file(root / relative, limit, dir_fd=folder)
