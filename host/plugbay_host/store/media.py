"""Images, emojis and voice: one file each, named by its SHA-256. Every method blocks; call it in a thread."""

import hashlib
import os
import re
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

DIGEST = re.compile("[0-9a-f]{64}")


class Media:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._removing = threading.Lock()

    def put(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        path = self.path(digest)
        try:
            with self._removing:
                os.utime(path)
        except FileNotFoundError:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as partial:
                partial.write(content)
            Path(partial.name).replace(path)
        return digest

    def get(self, digest: str) -> bytes | None:
        if not DIGEST.fullmatch(digest):  # It comes from a plugin and becomes a path.
            return None
        try:
            return self.path(digest).read_bytes()
        except FileNotFoundError:
            return None

    def prefixes(self) -> list[str]:
        """The first two characters of the digests, for going through the files a part at a time."""
        return [folder.name for folder in self._folder.glob("??")]

    def remove(self, prefix: str, is_old: Callable[[str, float], bool]) -> None:
        """`is_old` gets a digest and when it was last put."""
        for path in (self._folder / prefix).iterdir():
            with self._removing, suppress(FileNotFoundError):
                if is_old(path.name, path.stat().st_mtime):
                    path.unlink()

    def path(self, digest: str) -> Path:
        return self._folder / digest[:2] / digest
