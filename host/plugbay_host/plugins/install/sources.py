"""What a source's name means, and getting its files."""

import hashlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from anyio.to_thread import run_sync

from plugbay_host.plugins.download import download, is_url, without_credentials
from plugbay_host.plugins.environments import Progress
from plugbay_host.plugins.install import git
from plugbay_host.plugins.install.receipts import Origin
from plugbay_host.plugins.install.tree import InstallError
from plugbay_host.plugins.install.unpack import MAX_ARCHIVE_BYTES, copy_folder, unpack_zip
from plugbay_host.plugins.market import Market

_MARKET_ID = re.compile(r"\w[^/\\:]*")


@dataclass(frozen=True)
class Source:
    kind: Literal["folder", "zip", "upload", "url", "git", "market"]
    location: str
    ref: str | None = None
    content: bytes = b""

    @property
    def is_remote(self) -> bool:
        return self.kind in ("url", "git", "market")


@dataclass(frozen=True)
class Fetched:
    origin: Origin
    # What to call a plugin that has no manifest and lies at the root.
    name: str
    # The id that the market says it has.
    listed_as: str | None = None


def parse_source(text: str, ref: str | None = None) -> Source:
    """A path that exists comes first; `market:ID` is never taken for one."""
    if not text or text.startswith("-") or "\0" in text:
        raise InstallError(f"{text!r} is not a source. Give a folder, a zip, a git URL or a market id.")
    # Unlike pathlib, `os.path` raises nothing for an unknown ~user or a name that is too long.
    path = Path(os.path.expanduser(text))  # noqa: PTH111
    if os.path.isdir(path):  # noqa: PTH112
        is_bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
        folder = path.resolve()
        return Source("git", folder.as_uri(), ref) if ref or is_bare else Source("folder", str(folder))
    location, _, fragment = text.partition("#")
    if os.path.isfile(path):  # noqa: PTH113
        source = Source("zip", str(path.resolve()))
    elif is_url(text) and location.partition("?")[0].lower().endswith(".zip"):
        source = Source("url", location)
    elif ":" in location and not location.startswith("market:"):
        return Source("git", location.removeprefix("git+"), ref or fragment or None)
    elif _MARKET_ID.fullmatch(name := location.removeprefix("market:")) and not name.endswith(".zip"):
        return Source("market", name, ref or fragment or None)
    else:
        raise InstallError(f"{text}: there is no such folder or file. A git URL starts with https://.")
    if ref:
        raise InstallError(f"{without_credentials(text)}: a zip has no refs. Leave the ref out.")
    return source


async def fetch(source: Source, into: Path, market: Market, timeout: float, progress: Progress) -> Fetched:
    """Scratch files go beside `into`."""
    label, archive = without_credentials(source.location), into.with_name("archive.zip")
    origin = Origin(kind=source.kind, source=label, ref=source.ref)
    match source.kind:
        case "market":
            return await _from_market(source, into, market, timeout, progress)
        case "folder":
            progress(f"Copying {label}")
            await run_sync(copy_folder, Path(source.location), into)
            return Fetched(origin, Path(source.location).name)
        case "zip":
            archive = Path(source.location)
        case "upload":
            await run_sync(archive.write_bytes, source.content)
        case "url":
            progress(f"Downloading {label}")
            with archive.open("wb") as file:
                await download(source.location, file.write, limit=MAX_ARCHIVE_BYTES, timeout=timeout)
        case "git":
            progress(f"Fetching {label}")
            origin.commit = await git.export(source.location, source.ref, archive, timeout)
    progress("Unpacking")
    await run_sync(unpack_zip, archive, into, label)
    if source.kind != "git":
        origin.sha256 = await run_sync(_sha256, archive)
    name = unquote(re.split("[/:]", label.partition("?")[0].rstrip("/"))[-1])
    return Fetched(origin, re.sub(r"(?i)\.(zip|git)$", "", name))


async def _from_market(
    source: Source, into: Path, market: Market, timeout: float, progress: Progress
) -> Fetched:
    progress("Reading the market")
    index = await market.load()
    entry = index.find(source.location)
    if not entry.compatible and source.ref is None:
        raise InstallError(
            f"{entry.id} was written for MaiBot before SDK 2.0, and Plugbay cannot run it. "
            f"If {entry.repository} has a newer branch, name it with --ref."
        )
    # Only an index on this machine may point at a repository on this machine.
    if is_url(index.source) and not git.is_remote(entry.repository):
        raise InstallError(f"The market gives {entry.repository!r} for {entry.id}, which is not a git URL.")
    fetched = await fetch(Source("git", entry.repository, source.ref), into, market, timeout, progress)
    origin = fetched.origin.model_copy(
        update={"kind": "market", "source": entry.id, "repository": fetched.origin.source}
    )
    return replace(fetched, origin=origin, listed_as=entry.plugin_id if "id" in entry.manifest else None)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
