"""Copies a plugin out of a zip or a folder, within limits. Only plain files with plain names get through."""

import io
import os
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from plugbay_host.plugins.install.tree import InstallError
from plugbay_host.plugins.snapshot import MAX_DEPTH

MAX_ARCHIVE_BYTES = 256 * 2**20
MAX_UNPACKED_BYTES = 512 * 2**20
MAX_FILES = 20_000

_LITTER = {"__MACOSX", ".DS_Store", "Thumbs.db", "__pycache__", ".git", ".venv", ".plugbay"}
_ABSOLUTE = re.compile(r"/|[A-Za-z]:")
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_MAX_DIRECTORY_BYTES = MAX_FILES * 512
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    mode: int
    open: Callable[[], IO[bytes]]


class _ZipBytes(io.FileIO):
    """`zipfile` reads the whole table of contents at once and parses it before anyone can count it."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _MAX_DIRECTORY_BYTES:
            raise zipfile.BadZipFile(f"it lists more than {MAX_FILES:,} files")
        return super().read(size)


def unpack_zip(path: Path, into: Path, label: str) -> None:
    """`label` names the source in errors."""
    if path.stat().st_size > MAX_ARCHIVE_BYTES:
        raise InstallError(f"{label}: is larger than the limit of {MAX_ARCHIVE_BYTES >> 20} MiB.")
    try:
        with _ZipBytes(path) as file, zipfile.ZipFile(file) as archive:
            _copy(_zip_members(archive, label), into, label)
    except _DAMAGE as error:
        raise InstallError(f"{label}: cannot be read as a zip: {error}. Get it or pack it again.") from None


def copy_folder(folder: Path, into: Path) -> None:
    _copy(_folder_members(folder, folder), into, str(folder))


def _zip_members(archive: zipfile.ZipFile, label: str) -> Iterator[_Member]:
    entries = archive.infolist()
    for entry, name in zip(entries, _names(entries), strict=True):
        # The other methods unpack without bound before their size can be checked.
        if entry.flag_bits & _ENCRYPTED_FLAG or entry.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise InstallError(f"{label}: {name!r} is encrypted or oddly compressed. Pack a plain zip.")
        name = name.replace("\\", "/")
        mode = stat.S_IFDIR if name.endswith("/") else entry.external_attr >> 16
        yield _Member(name, entry.file_size, mode, partial(archive.open, entry))


def _names(entries: list[zipfile.ZipInfo]) -> list[str]:
    """Without the UTF-8 flag, macOS still writes UTF-8, and Chinese Windows writes GBK."""
    for encoding in ("utf-8", "gbk"):
        with suppress(UnicodeDecodeError):
            return [
                entry.orig_filename
                if entry.flag_bits & _UTF8_FLAG
                else entry.orig_filename.encode("cp437").decode(encoding)
                for entry in entries
            ]
    return [entry.orig_filename for entry in entries]


def _folder_members(root: Path, folder: Path) -> Iterator[_Member]:
    for path in sorted(folder.iterdir()):
        if not _is_litter(path.name) and not os.path.lexists(path / "pyvenv.cfg"):
            status, name = path.lstat(), path.relative_to(root).as_posix()
            yield _Member(name, status.st_size, status.st_mode, partial(_open_unless_link, path))
            if stat.S_ISDIR(status.st_mode):
                yield from _folder_members(root, path)


def _open_unless_link(path: Path) -> IO[bytes]:
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def _copy(members: Iterable[_Member], into: Path, label: str) -> None:
    into.mkdir(parents=True)
    for parts, member in list(_checked(members, label)):
        target = into.joinpath(*parts)
        try:
            (target if stat.S_ISDIR(member.mode) else target.parent).mkdir(parents=True, exist_ok=True)
            if not stat.S_ISDIR(member.mode):
                flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if member.mode & 0o100 else 0o666
                with member.open() as source, os.fdopen(os.open(target, flags, mode), "wb") as copy:
                    shutil.copyfileobj(source, copy)
        except FileExistsError, NotADirectoryError:
            raise InstallError(f"{label}: {member.name!r} is in it twice. Pack it again.") from None
        except OSError as error:
            raise InstallError(f"{label}: {member.name!r}: {error.strerror}.") from None


def _checked(members: Iterable[_Member], label: str) -> Iterator[tuple[list[str], _Member]]:
    size = 0
    for count, member in enumerate(members, 1):
        parts = [part for part in member.name.split("/") if part not in ("", ".")]
        size += member.size
        if _ABSOLUTE.match(member.name):
            problem = f"{member.name!r} is an absolute path"
        elif ".." in parts:
            problem = f"{member.name!r} leads out of the plugin's folder with '..'"
        elif stat.S_ISLNK(member.mode):
            problem = f"{member.name!r} is a link"
        elif stat.S_IFMT(member.mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
            problem = f"{member.name!r} is not a regular file"
        elif re.search("[\0\ud800-\udfff]", member.name):
            problem = f"the name {member.name!r} is not text"
        elif len(parts) > MAX_DEPTH:
            problem = f"folders are nested deeper than the limit of {MAX_DEPTH}"
        elif count > MAX_FILES:
            problem = f"it has more than the limit of {MAX_FILES:,} files"
        elif size > MAX_UNPACKED_BYTES:
            problem = f"its files come to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB"
        else:
            if parts and not any(map(_is_litter, parts)):
                yield parts, member
            continue
        raise InstallError(f"{label}: {problem}. Nothing was installed; the plugin's author must mend that.")


def _is_litter(name: str) -> bool:
    return name in _LITTER or name.startswith("._")
