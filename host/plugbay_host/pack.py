"""Which of a plugin's files are fit to hand out, and the zip of them."""

import hashlib
import io
import os
import re
import stat
import zipfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from plugbay_host.documents import decode
from plugbay_host.errors import PlugbayError
from plugbay_host.files import read_file, write_atomically
from plugbay_host.plugins.install.unpack import MAX_ARCHIVE_BYTES, MAX_FILES
from plugbay_host.plugins.kinds import KINDS
from plugbay_host.plugins.snapshot import ENTRY_POINT, MAX_DEPTH, Snapshot, take_snapshot

_MAX_IGNORE_BYTES = 2**20
_CACHE = "cache"
# In the syntax of .gitignore, and matched in lower case. Nothing brings these back.
_NEVER = {
    "secret": [
        *(".env", ".env.*", "*.env", ".netrc", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk"),
        *("credentials.json", "cookies.json", "cookies.txt", "token.json", "secrets.json", "secrets.toml"),
    ],
    "local config": ["/config.toml", "/config.toml.*", "!/config.toml.example", "/config_back/"],
    _CACHE: [".git", ".*_cache/", "__pycache__/", "*.py[co]", "*.egg-info/", "*~", "thumbs.db", ".ds_store"],
}
# A line such as `!data/` in .gitignore brings these back.
_BY_DEFAULT = {
    "hidden": [".*"],
    "data": ["/data/", "/logs/", "/temp/", "/tmp/", "*.db", "*.db-*", "*.sqlite", "*.sqlite3", "*.log"],
    "build output": ["/*.zip", "/dist/", "/build/", "node_modules/"],
}
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(?:\s|\\[rn])+[\w+/:-]{10}")

# The rules of one .gitignore, with the folder that it is in.
_Rules = tuple[Path, GitIgnoreSpec]


class PackError(PlugbayError):
    """Nothing was written."""


@dataclass
class Contents:
    snapshot: Snapshot
    # By path with forward slashes: the bytes, and whether it is a program.
    files: dict[str, tuple[bytes, bool]] = field(default_factory=dict)
    # Why, by path. Caches go unmentioned.
    left_out: dict[str, str] = field(default_factory=dict)
    size: int = 0

    @property
    def zip_name(self) -> str:
        manifest = self.snapshot.manifest
        return re.sub(r"[^\w.+-]", "_", f"{manifest.id}-{manifest.version}"[:200]) + ".zip"


def gather(folder: Path, *, without: Path | None = None) -> Contents:
    """Runs no plugin code, and follows no link. Raises a PlugbayError."""
    root = folder.resolve()
    contents = Contents(take_snapshot(root))
    _walk(root, _rules_above(root), contents, without.resolve() if without else None)
    for name in (ENTRY_POINT, contents.snapshot.manifest.file):
        if why := contents.left_out.get(name):
            raise PackError(f"{root / name}: would be left out ({why}), and the plugin needs it.")
    return contents


def write_zip(contents: Contents, path: Path) -> str:
    """Returns its SHA-256. It is not compressed: builds of zlib differ, and the bytes must not."""
    if path.suffix.lower() != ".zip":
        raise PackError(f"{path}: is not the name of a zip. End it in .zip.")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, (data, is_program) in sorted(contents.files.items()):
            entry = zipfile.ZipInfo(f"{contents.snapshot.manifest.id}/{name}")
            entry.create_system = 3  # Unix
            entry.external_attr = (stat.S_IFREG | (0o755 if is_program else 0o644)) << 16
            archive.writestr(entry, data)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, buffer.getvalue())
    except OSError as error:
        raise PackError(f"{path}: {error.strerror}. Name a file that you can write.") from None
    return hashlib.sha256(buffer.getbuffer()).hexdigest()


def _walk(folder: Path, inherited: list[_Rules], contents: Contents, without: Path | None) -> None:
    root = contents.snapshot.folder
    rules = [*inherited, *_rules_in(folder)]
    for path in sorted(folder.iterdir()):
        mode = path.lstat().st_mode
        slash = "/" if stat.S_ISDIR(mode) else ""
        name = path.relative_to(root).as_posix()
        why = _CACHE if path == without else _reason(path, name + slash, mode, rules, contents.snapshot)
        if why is None and slash:
            _walk(path, rules, contents, without)
        elif (why := why or _add(path, name, mode, contents)) and why != _CACHE:
            contents.left_out[name + slash] = why


def _reason(path: Path, name: str, mode: int, rules: list[_Rules], snapshot: Snapshot) -> str | None:
    """Why a file, or a folder (whose `name` ends in a slash), is left out."""
    if why := next((why for why in _NEVER if _spec(why).match_file(name.lower())), None):
        return why
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        return "link" if stat.S_ISLNK(mode) else "not a file"
    if name.endswith("/") and os.path.lexists(path / "pyvenv.cfg"):
        return _CACHE
    if not name.isprintable() or "\\" in name or name.count("/") >= MAX_DEPTH:
        return "odd name"
    for base, spec in reversed(rules):
        relative = path.relative_to(base).as_posix() + ("/" if name.endswith("/") else "")
        if (ignored := spec.check_file(relative).include) is not None:
            return ".gitignore" if ignored else None
    why = next((why for why in _BY_DEFAULT if _spec(why).match_file(name.lower())), None)
    return None if why is None or _is_code(name, snapshot) else why


def _is_code(name: str, snapshot: Snapshot) -> bool:
    """Modules may live in a folder called `data`, and another language's code in `dist` or `node_modules`."""
    if not name.endswith("/"):
        return name in snapshot.sources
    inside = (file for file in snapshot.sources if file.startswith(name))
    if name == "data/":
        return any(inside)
    # Modules alone do not count: in `build` they are copies.
    kinds = [KINDS[kind] for kind in snapshot.manifest.kinds]
    return any(kind.covers(snapshot.manifest, name) for kind in kinds) and any(inside)


def _add(path: Path, name: str, mode: int, contents: Contents) -> str | None:
    """Returns why it was left out after all."""
    data = read_file(path, MAX_ARCHIVE_BYTES)
    if key := _PRIVATE_KEY.search(data):
        if path.suffix != ".py":
            return "secret"
        line = data.count(b"\n", 0, key.start()) + 1
        raise PackError(f"{path}:{line}: holds a private key. Move it to the plugin's config.")
    contents.files[name] = data, bool(mode & stat.S_IXUSR)
    contents.size += len(data) + 2 * len(name.encode()) + 400  # With its headers in the zip.
    if len(contents.files) > MAX_FILES or contents.size > MAX_ARCHIVE_BYTES:
        raise PackError(
            f"{contents.snapshot.folder}: holds more than the {MAX_FILES:,} files or "
            f"{MAX_ARCHIVE_BYTES >> 20} MiB that can be installed. List what it does not need in .gitignore."
        )
    return None


def _rules_above(root: Path) -> list[_Rules]:
    """Those of the repository that the plugin is part of, unless they ignore the plugin as a whole."""
    folders = [root, *root.parents]
    top = next((depth for depth, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    rules = [found for folder in reversed(folders[1 : top + 1]) for found in _rules_in(folder)]
    ignored = any(spec.match_file(f"{root.relative_to(base).as_posix()}/") for base, spec in rules)
    return [] if ignored else rules


def _rules_in(folder: Path) -> list[_Rules]:
    path = folder / ".gitignore"
    try:
        lines = decode(read_file(path, _MAX_IGNORE_BYTES), path, PackError).splitlines()
        return [(folder, GitIgnoreSpec.from_lines(lines))]
    except FileNotFoundError:
        return []
    except (ValueError, re.error) as error:
        raise PackError(f"{path}: {error}. Correct that line.") from None


@cache
def _spec(why: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines((_NEVER | _BY_DEFAULT)[why])
