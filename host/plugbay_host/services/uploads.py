"""Pictures that the operator uploaded for a plugin, until the plugin claims them."""

import hashlib
import os
import secrets
import shutil
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from plugbay_host.beneath import OPEN_FOLDER
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.services.pictures import picture_format

LIFETIME_SECONDS = 3600
MAX_WAITING = 100


@dataclass(frozen=True, slots=True)
class Upload:
    upload_id: str
    plugin_id: str
    name: str
    sha256: str
    expires_at: float


class Uploads:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = home.state / "uploads"
        self._waiting: dict[str, Upload] = {}

    async def put(self, plugin_id: str, content: bytes) -> Upload:
        upload_id = secrets.token_hex(16)
        name = f"{upload_id}.{picture_format(content)}"
        self._expire()
        if len(self._waiting) >= MAX_WAITING:
            raise PlugbayError(f"{MAX_WAITING} uploads are unclaimed. Each waits for an hour; try later.")
        digest = await anyio.to_thread.run_sync(self._write, name, content)
        upload = Upload(upload_id, plugin_id, name, digest, time.time() + LIFETIME_SECONDS)
        self._waiting[upload_id] = upload
        return upload

    async def claim(self, plugin_id: str, upload_id: str) -> tuple[Upload, Path]:
        self._expire()
        upload = self._waiting.get(upload_id)
        if upload is None or upload.plugin_id != plugin_id:
            raise PlugbayError("No such upload waits for this plugin. Each is claimed once, within an hour.")
        del self._waiting[upload_id]
        folder = self._home.data_dir(plugin_id) / "uploads"
        try:
            await anyio.to_thread.run_sync(self._move, upload.name, folder)
        except OSError as error:
            self._waiting[upload_id] = upload
            raise PlugbayError(f"{folder}: {error.strerror}. Make it a plain folder, not a link.") from None
        return upload, folder / upload.name

    async def clear(self) -> None:
        """Uploads do not outlast a run."""
        self._waiting.clear()
        await anyio.to_thread.run_sync(shutil.rmtree, self._folder, True)

    def _expire(self) -> None:
        for upload in [each for each in self._waiting.values() if each.expires_at < time.time()]:
            del self._waiting[upload.upload_id]
            (self._folder / upload.name).unlink(missing_ok=True)

    def _write(self, name: str, content: bytes) -> str:
        self._folder.mkdir(exist_ok=True)
        (self._folder / name).write_bytes(content)
        return hashlib.sha256(content).hexdigest()

    def _move(self, name: str, folder: Path) -> None:
        """The plugin can put links in its folder, and none may be followed."""
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
        with ExitStack() as stack:
            parent = os.open(folder, OPEN_FOLDER)
            stack.callback(os.close, parent)
            # A copy, because the data folder may be on another file system.
            created = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent)
            stack.enter_context(os.fdopen(created, "wb")).write((self._folder / name).read_bytes())
        (self._folder / name).unlink()
