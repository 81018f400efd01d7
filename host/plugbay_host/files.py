"""Reading and writing in folders that a plugin can also write to."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from plugbay_host.errors import PlugbayError


class UnreadableFile(PlugbayError, OSError):
    """The file is there, but is a link, too large, or otherwise not to be read."""


def read_file(path: Path, limit: int, *, dir_fd: int | None = None) -> bytes:
    """The bytes of a regular file. Raises `FileNotFoundError` or `UnreadableFile`.

    `dir_fd` is the file's folder, already open, for when a plugin could swap that for a link.
    """
    # Without O_NONBLOCK, opening a FIFO would wait for a writer for ever.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path if dir_fd is None else path.name, flags, dir_fd=dir_fd)
    except FileNotFoundError:
        raise
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise UnreadableFile(f"{path}: is a link. Replace it with the file itself.") from None
        raise UnreadableFile(f"{path}: {error.strerror}. Make it a file that the host can read.") from None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableFile(f"{path}: is not a regular file. Replace it with one.")
        if status.st_size > limit:
            raise UnreadableFile(f"{path}: is larger than the limit of {limit:,} bytes. Make it smaller.")
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(status.st_size)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes, mode: int | None = None) -> None:
    """Readers see all of the old content or all of the new. A link at `path` is replaced, not followed.

    Without `mode`, an existing file keeps its own and a new one follows the umask.
    """
    if mode is None:
        mode = mode_of(path)
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if mode is not None:
                os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def mode_of(path: Path) -> int | None:
    """The permissions of a regular file, or None if `path` is anything else."""
    with suppress(FileNotFoundError):
        if stat.S_ISREG(mode := path.lstat().st_mode):
            return mode & 0o777
    return None
