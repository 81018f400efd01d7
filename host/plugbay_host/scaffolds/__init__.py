"""`plugbay new`. Each folder here is a real plugin, so the linters and type checkers cover it."""

import json
import os
import re
import zlib
from pathlib import Path
from typing import Any, Final

from plugbay_host.editor_schemas import manifest_schema
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.manifest import MANIFEST_NAME, ManifestError, parse_manifest

_SCHEMA_NAME: Final = ".manifest.schema.json"
_GITIGNORE: Final = (
    "config.toml\nconfig.toml.bak\nconfig.toml.unreadable-*\n.env\n.venv/\n__pycache__/\n/*.zip\n"
)
_MANIFESTS: Final[dict[str, dict[str, Any]]] = {
    "command": {"description": "Greets whoever says /hello.", "capabilities": ["send.text"]},
    "tool": {"description": "Lets the model keep notes.", "capabilities": []},
    "hook": {"description": "Drops messages that hold a blocked word.", "capabilities": []},
    "gateway": {"description": "Chat over a TCP connection.", "plugin_type": "adapter", "capabilities": []},
    "provider": {"description": "A model that echoes.", "llm_providers": [{"client_type": "echo"}]},
}


def write_scaffold(folder: Path, kind: str, plugin_id: str | None = None) -> str:
    """Returns the plugin's id. No existing file is ever replaced."""
    name = folder.resolve().name
    slug = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:100] or "plugin"
    if not name.isascii():  # Otherwise all Chinese names would share one id, and one zip.
        slug += f"_{zlib.crc32(os.fsencode(name)):08x}"
    manifest = {
        "$schema": f"./{_SCHEMA_NAME}",
        "manifest_version": 2,
        "id": plugin_id or f"local.{slug}",
        "version": "0.1.0",
        "name": name if name.isprintable() else slug,
        **_MANIFESTS[kind],
    }
    template = Path(__file__).with_name(kind)
    files = {
        MANIFEST_NAME: _json(manifest),
        "plugin.py": (template / "plugin.py").read_bytes(),
        f"tests/test_{slug}.py": (template / "tests.py").read_bytes(),
        _SCHEMA_NAME: _json(manifest_schema()),
    }
    try:
        made = parse_manifest(files[MANIFEST_NAME], folder).id
    except ManifestError:
        raise PlugbayError(
            f'--id {plugin_id!r}: should be up to 128 letters, digits, "_", "." and "-", such as "acme.echo".'
        ) from None
    # A fresh repository or a virtual environment may be there already.
    if folder.exists() and (
        not folder.is_dir() or any(path.name in files or path.name[0] != "." for path in folder.iterdir())
    ):
        raise PlugbayError(f"{folder}: is not an empty folder. Name a new one.")
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = _GITIGNORE.encode()
    (folder / "tests").mkdir(parents=True)
    for file, content in files.items():
        (folder / file).write_bytes(content)
    return made


def _json(value: object) -> bytes:
    return (json.dumps(value, ensure_ascii=False, indent=2) + "\n").encode()
