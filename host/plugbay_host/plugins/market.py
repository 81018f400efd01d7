"""The market: an index of plugins and their repositories, kept for use offline.

`plugins.json` lists `{"id", "repositoryUrl"}`. `plugin_details.json`, beside it, lists `{"id", "manifest"}`.
Authors write the manifests, so any field may be missing or of any type.
"""

import asyncio
import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from plugbay_host.documents import decode
from plugbay_host.errors import PlugbayError, UnknownPlugin
from plugbay_host.files import read_file, write_atomically
from plugbay_host.home import Home
from plugbay_host.plugins.download import DownloadFailed, download, is_url, without_credentials
from plugbay_host.plugins.manifest import parse_version
from plugbay_sdk.wording import suggest

DETAILS_NAME = "plugin_details.json"
MAX_INDEX_BYTES = 32 * 2**20
FRESH_SECONDS = 3600
RETRY_SECONDS = 60
_TIMEOUT = 20

_Rows = list[dict[str, Any]]


class MarketError(PlugbayError):
    """The index cannot be had, or is not an index."""


@dataclass(frozen=True)
class Entry:
    """`id` is the market's name for it, and `plugin_id` the manifest's. They often differ."""

    id: str
    plugin_id: str
    repository: str
    name: str
    version: str
    description: str
    author: str
    keywords: list[str]
    categories: list[str]
    # False if it was written for MaiBot before SDK 2.0.
    compatible: bool
    manifest: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Index:
    source: str
    entries: list[Entry]
    fetched_at: float
    # Why this is an old copy, if it is one.
    stale: str | None = None

    def search(self, query: str = "", *, category: str = "", compatible_only: bool = False) -> list[Entry]:
        """The entries that hold every word: those that can run first, then those with words in the name."""
        words = query.casefold().split()

        def title(entry: Entry) -> str:
            return f"{entry.id} {entry.plugin_id} {entry.name}".casefold()

        def matches(entry: Entry) -> bool:
            about = " ".join((entry.description, entry.author, *entry.keywords, *entry.categories))
            text = f"{title(entry)} {about.casefold()}"
            return (
                all(word in text for word in words)
                and (not category or category.casefold() in map(str.casefold, entry.categories))
                and (entry.compatible or not compatible_only)
            )

        def rank(entry: Entry) -> tuple[bool, int, str]:
            return not entry.compatible, -sum(word in title(entry) for word in words), entry.id.casefold()

        return sorted(filter(matches, self.entries), key=rank)

    def find(self, name: str) -> Entry:
        """By either id, in any case. The market's own comes first, as any manifest can claim an id."""
        names = {entry.plugin_id.casefold(): entry for entry in reversed(self.entries)}
        names |= {entry.id.casefold(): entry for entry in reversed(self.entries)}
        if entry := names.get(name.casefold()):
            return entry
        ids = (each for entry in self.entries for each in (entry.id, entry.plugin_id))
        hint = suggest(name, ids, "`plugbay search` lists what it has.")
        raise UnknownPlugin(f"The market has no plugin {name!r}. {hint}")


class Market:
    def __init__(self, home: Home, location: str) -> None:
        """`location` is the URL of `plugins.json`, or its path or its folder's, from the home."""
        self._home = home
        self._location = location
        self._cache = home.state / "market" / f"{hashlib.sha256(location.encode()).hexdigest()[:16]}.json"
        self._index: Index | None = None
        # Of the local files that `_index` was read from.
        self._digests: list[bytes] = []
        self._turn = asyncio.Lock()
        self._failure = ""
        self._retry_at = 0.0

    async def load(self, *, refresh: bool = False) -> Index:
        """A copy under an hour old is used as it is, and one of any age when the market cannot be reached."""
        async with self._turn:
            if not is_url(self._location):
                return replace(await asyncio.to_thread(self._read_files), fetched_at=time.time())
            known = self._index = self._index or await asyncio.to_thread(self._read_cache)
            if known and not refresh and 0 <= time.time() - known.fetched_at < FRESH_SECONDS:
                return known
            # Otherwise each caller in the queue would wait out the timeout in turn.
            if refresh or time.monotonic() >= self._retry_at:
                try:
                    self._index = await self._fetch()
                except (DownloadFailed, MarketError) as error:
                    self._failure, self._retry_at = str(error), time.monotonic() + RETRY_SECONDS
                else:
                    return self._index
            if known is None:
                raise MarketError(f"{self._failure} install.market can name a mirror or a file.")
            return replace(known, stale=self._failure)

    async def _fetch(self) -> Index:
        listed, details = await _get(self._location), []
        try:
            details = await _get(urljoin(self._location, DETAILS_NAME))
        except DownloadFailed as error:
            if not error.missing:
                raise
        await asyncio.to_thread(self._write_cache, listed + details)
        return await asyncio.to_thread(_index, self._location, listed + details, time.time())

    def _read_files(self) -> Index:
        path = (self._home.root / Path(self._location).expanduser()).resolve()
        path = path / "plugins.json" if path.is_dir() else path
        if not path.exists():
            raise MarketError(f"{path}: there is no such file. Correct install.market in plugbay.toml.")
        files = [file.resolve() for file in (path, path.with_name(DETAILS_NAME)) if file.exists()]
        contents = {file: read_file(file, MAX_INDEX_BYTES) for file in files}
        # By content, since two edits can leave the same size and time.
        digests = [hashlib.sha256(data).digest() for data in contents.values()]
        if self._index is None or (self._index.source, self._digests) != (str(path), digests):
            rows = [row for file, data in contents.items() for row in _parse(data, file)]
            self._index, self._digests = _index(str(path), rows, time.time()), digests
        return self._index

    def _read_cache(self) -> Index | None:
        with suppress(OSError, MarketError):
            rows = _parse(self._cache.read_bytes(), self._cache)
            return _index(self._location, rows, self._cache.stat().st_mtime)
        return None

    def _write_cache(self, rows: _Rows) -> None:
        with suppress(OSError):  # A home that cannot be written can still search.
            self._cache.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._cache, json.dumps(rows).encode())


async def _get(url: str) -> _Rows:
    data = bytearray()
    await download(url, data.extend, limit=MAX_INDEX_BYTES, timeout=_TIMEOUT)
    return await asyncio.to_thread(_parse, bytes(data), Path(without_credentials(url).rpartition("/")[2]))


def _parse(data: bytes, path: Path) -> _Rows:
    try:
        rows = json.loads(decode(data, path, MarketError))
        # A lone surrogate escape parses, and would then break every message that it is in.
        rows = json.loads(json.dumps(rows, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError) as error:
        raise MarketError(f"{path}: is not a market index: {error}.") from None
    if not isinstance(rows, list):
        raise MarketError(f'{path}: should be a JSON list of {{"id": ..., "repositoryUrl": ...}}.')
    return [row for row in rows if isinstance(row, dict) and _text(row.get("id"))]


def _index(source: str, rows: _Rows, fetched_at: float) -> Index:
    merged: dict[str, dict[str, Any]] = {}
    for row in rows:
        merged[row["id"]] = row | merged.get(row["id"], {})
    entries = [entry for row in merged.values() if (entry := _entry(row)).repository]
    return Index(without_credentials(source), entries, fetched_at)


def _entry(row: dict[str, Any]) -> Entry:
    manifest = _table(row.get("manifest"))
    market_id, author = _text(row["id"]), manifest.get("author")
    format_version = parse_version(manifest.get("manifest_version", 2))
    return Entry(
        id=market_id,
        plugin_id=_text(manifest.get("id")) or market_id,
        repository=_text(row.get("repositoryUrl"))
        or _text(_table(manifest.get("urls")).get("repository"))
        or _text(manifest.get("repository_url")),
        name=_text(manifest.get("name")) or market_id,
        version=_text(manifest.get("version")),
        description=_text(manifest.get("description")),
        author=_text(author) or _text(_table(author).get("name")),
        keywords=_texts(manifest.get("keywords")),
        categories=_texts(manifest.get("categories")) or _texts([manifest.get("plugin_type")]),
        compatible=format_version is not None and format_version.major == 2,
        manifest=manifest,
    )


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _texts(value: object) -> list[str]:
    return list(filter(None, map(_text, value))) if isinstance(value, list) else []
