"""A plugin's folder on its way to a worker. Files go by their hashes, so only what has changed travels."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from stat import S_ISREG, S_IXUSR
from typing import Final

from plugbay_host.beneath import folder_beneath, read_beneath
from plugbay_host.cluster.messages import Order
from plugbay_host.errors import PlugbayError
from plugbay_host.files import write_atomically
from plugbay_host.home import Home
from plugbay_host.plugins.config_file import CONFIG_NAME
from plugbay_host.plugins.snapshot import MAX_BULKY_FILES, MAX_DEPTH, REQUIREMENTS_NAME, Snapshot, is_source

MAX_BYTES: Final = 1 << 30
_NOT_SHIPPED: Final = ("__pycache__", ".git", "node_modules")


class Cargo:
    """The snapshot, and whatever else is in the folder now. Links stay behind. It blocks: use a thread."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._root = snapshot.folder.resolve()
        papers = {
            snapshot.manifest.file: snapshot.manifest_data,
            REQUIREMENTS_NAME: snapshot.requirements_data,
        }
        self._code = snapshot.sources | {name: data for name, data in papers.items() if data is not None}
        self.files = {name: (digest_of(data), False) for name, data in self._code.items()}
        size = 0
        for name, status in self._walk():
            is_program = bool(status.st_mode & S_IXUSR)
            if name in self._code:
                self.files[name] = self.files[name][0], is_program
            elif name == CONFIG_NAME:  # It travels by itself, and both ways.
                continue
            elif name.endswith(".whl") or not is_source(self._root, self._root / name):
                size += status.st_size
                if size > MAX_BYTES or len(self.files) > MAX_BULKY_FILES:
                    raise PlugbayError(
                        f"{snapshot.folder}: holds more than {MAX_BULKY_FILES:,} files or {MAX_BYTES >> 30} "
                        "GiB, which is too much to send. Put large files on the worker, and grant them."
                    )
                self.files[name] = digest_of(self.read(name)), is_program
        self.code = [name for name in self.files if name in self._code or name.endswith(".whl")]

    def read(self, name: str) -> bytes:
        return self._code[name] if name in self._code else _read(self._root, name)

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        for top, folders, files, dir_fd in os.fwalk(self._root):
            here = Path(top).relative_to(self._root)
            folders[:] = [
                name
                for name in folders
                if name not in _NOT_SHIPPED
                and name.isprintable()
                and len(here.parts) < MAX_DEPTH
                and not Path(top, name, "pyvenv.cfg").exists()
            ]
            for name in filter(str.isprintable, files):
                with suppress(FileNotFoundError):
                    if S_ISREG((status := os.lstat(name, dir_fd=dir_fd)).st_mode):
                        yield (here / name).as_posix(), status


class Berth:
    """The plugin's folder on a worker. The plugin can write there, so no link is followed. It blocks."""

    def __init__(self, home: Home, plugin_id: str) -> None:
        self.folder = home.plugins / plugin_id
        self.record = home.state / "shipped" / f"{plugin_id}.json"

    def make_way(self, order: Order) -> list[str]:
        """Remove what is no longer shipped, and say what is needed. Data that the plugin changed stays."""
        self.folder.mkdir(parents=True, exist_ok=True)
        shipped: dict[str, str] = {}
        with suppress(FileNotFoundError, ValueError):
            shipped = json.loads(self.record.read_bytes())
        for name in shipped.keys() - order.files.keys():
            if self._hash_of(name) == shipped[name]:
                self.put(name, None)
        code, wanted = set(order.code), []
        for name, (digest, _) in order.files.items():
            present = self._hash_of(name)
            if present != digest and (name in code or present == shipped.get(name)):
                wanted.append(name)
        return wanted

    def put(self, name: str, data: bytes | None, *, is_program: bool = False) -> None:
        path = _relative(name)
        with folder_beneath(self.folder, path.parent, create=True) as folder:
            if data is None:
                with suppress(FileNotFoundError):
                    os.unlink(path.name, dir_fd=folder)
            else:
                draft = f".{os.urandom(6).hex()}.tmp"
                flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700 if is_program else 0o600
                with os.fdopen(os.open(draft, flags, mode, dir_fd=folder), "wb") as file:
                    file.write(data)
                os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)

    def receive(self, order: Order, name: str, data: bytes) -> None:
        digest, is_program = order.files[name]
        if digest_of(data) != digest:
            raise PlugbayError(f"{name}: changed while it was being sent. Reload the plugin.")
        self.put(name, data, is_program=is_program)

    def finish(self, order: Order) -> None:
        self.record.parent.mkdir(exist_ok=True)
        write_atomically(self.record, json.dumps({n: file[0] for n, file in order.files.items()}).encode())

    def _hash_of(self, name: str) -> str | None:
        try:
            return digest_of(_read(self.folder, name))
        except FileNotFoundError:
            return None
        except OSError, PlugbayError:
            return "unreadable"


def _relative(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise PlugbayError(f"{name!r}: is outside the plugin's folder.")
    return path


def _read(root: Path, name: str) -> bytes:
    return read_beneath(root, _relative(name), MAX_BYTES)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
