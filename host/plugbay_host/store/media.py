"""Images, emojis and voice: one file each, named by its SHA-256. Every method blocks; call it in a thread."""

import hashlib
import re
import tempfile
from pathlib import Path

DIGEST = re.compile("[0-9a-f]{64}")


class Media:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        path = self._path(digest)
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".part", delete=False) as partial:
                partial.write(content)
            Path(partial.name).replace(path)
        return digest

    def get(self, digest: str) -> bytes | None:
        if not DIGEST.fullmatch(digest):  # It comes from a plugin and becomes a path.
            return None
        try:
            return self._path(digest).read_bytes()
        except FileNotFoundError:
            return None

    def _path(self, digest: str) -> Path:
        return self._folder / digest[:2] / digest
