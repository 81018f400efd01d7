"""The pages that plugins declare, their files, and which of them the operator has pinned."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Annotated, Final

from pydantic import BaseModel, Field, ValidationError

from plugbay_host.beneath import BadPath, plain_path, read_beneath
from plugbay_host.errors import PlugbayError
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.components import BadDeclaration, Component
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.database import Database
from plugbay_sdk.wording import field_problems

FOLDER: Final = PurePosixPath("pages")
MAX_FILE_BYTES: Final = 16 << 20
MAX_ICON_BYTES: Final = 32 << 10
MAX_PAGES: Final = 20

_TEXT_TYPES: Final = {
    ".css": "text/css",
    ".htm": "text/html",
    ".html": "text/html",
    ".js": "text/javascript",
    ".md": "text/plain",
    ".mjs": "text/javascript",
    ".txt": "text/plain",
}
MEDIA_TYPES: Final = {suffix: f"{kind}; charset=utf-8" for suffix, kind in _TEXT_TYPES.items()} | {
    ".gif": "image/gif",
    ".ico": "image/x-icon",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".json": "application/json",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".ttf": "font/ttf",
    ".webp": "image/webp",
    ".woff": "font/woff",
    ".woff2": "font/woff2",
}

type Reader = Callable[[PurePosixPath, int], Awaitable[bytes]]
"""Takes a checked path and a limit on its size. Raises FileNotFoundError or a PlugbayError."""

_Title = Annotated[str, Field(min_length=1, max_length=100)]


class NoSuchPage(PlugbayError):
    """The page or the file is not there, or is not to be served."""


class _Declared(BaseModel):
    title: _Title | Annotated[dict[_Title, _Title], Field(min_length=1, max_length=50)]
    entry: str = Field(default="index.html", pattern=r"\.html?$")
    icon: str = Field(default="", pattern=r"^.{0,32}$|\.(svg|png)$")
    pinned: bool = False

    @property
    def icon_is_file(self) -> bool:
        return self.icon.endswith((".svg", ".png"))


@dataclass(frozen=True, slots=True)
class Page:
    plugin: str
    name: str
    # Text, or text by language.
    title: str | dict[str, str]
    entry: str
    # An emoji, a `data:` URL of a picture, or empty.
    icon: str
    pinned: bool
    # When this changes, an open page is out of date.
    generation: int


class Pages:
    def __init__(self, catalog: Catalog, database: Database) -> None:
        # Each may give a reader for a generation whose files are not in its `pages` folder.
        self.sources: list[Callable[[Generation], Reader | None]] = []
        self._catalog = catalog
        self._database = database
        rows = database.read_at_start("SELECT plugin, page, pinned FROM page_pins")
        self._pins = {(plugin_id, name): bool(pinned) for plugin_id, name, pinned in rows}
        catalog.slow_checks.append(self._check)

    async def all(self) -> list[Page]:
        pages = []
        for each in self._catalog.of_type("PAGE"):
            with suppress(NoSuchPage):  # Its plugin has stopped meanwhile.
                pages.append(await self.get(each.plugin_id, each.name))
        return pages

    async def get(self, plugin_id: str, name: str) -> Page:
        component, generation = self.serving(plugin_id, name)
        declared = _declared(component)
        icon = "" if declared.icon_is_file else declared.icon
        if declared.icon_is_file:
            with suppress(NoSuchPage):
                content, media_type = await self.file(generation, declared.icon, MAX_ICON_BYTES)
                icon = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
        pinned = self._pins.get((plugin_id, name), declared.pinned)
        return Page(plugin_id, name, declared.title, declared.entry, icon, pinned, generation.number)

    def serving(self, plugin_id: str, name: str) -> tuple[Component, Generation]:
        plugin = self._catalog.plugins.get(plugin_id)
        generation = plugin.current if plugin else None
        component = generation.components.get(("PAGE", name)) if generation else None
        if not (generation and component and component.enabled):
            raise NoSuchPage(f"{plugin_id} serves no page {name!r}. Check that both are enabled.")
        return component, generation

    async def file(self, generation: Generation, path: str, limit: int = MAX_FILE_BYTES) -> tuple[bytes, str]:
        """Its content and media type. Every source goes through these checks."""
        readers = (source(generation) for source in self.sources)
        read = next(filter(None, readers), partial(_from_folder, generation))
        try:
            relative = plain_path(path)
            if (media_type := MEDIA_TYPES.get(relative.suffix.lower())) is None:
                raise NoSuchPage(f"A page's file must end in one of {' '.join(sorted(MEDIA_TYPES))}.")
            return await read(relative, limit), media_type
        except FileNotFoundError:
            raise NoSuchPage(f"There is no file {FOLDER}/{path}.") from None
        except (PlugbayError, OSError) as error:
            raise NoSuchPage(str(error)) from None

    async def pin(self, plugin_id: str, name: str, pinned: bool) -> None:
        self.serving(plugin_id, name)
        await self._database.write("REPLACE INTO page_pins VALUES (?, ?, ?)", (plugin_id, name, pinned))
        self._pins[plugin_id, name] = pinned
        self._catalog.touch()

    async def purge(self, plugin_id: str) -> None:
        await self._database.write("DELETE FROM page_pins WHERE plugin = ?", (plugin_id,))
        self._pins = {key: pinned for key, pinned in self._pins.items() if key[0] != plugin_id}

    async def _check(self, candidate: Generation) -> None:
        pages = [each for each in candidate.components.values() if each.type == "PAGE"]
        if len(pages) > MAX_PAGES:
            raise BadDeclaration(f"it declares {len(pages)} pages. Keep to {MAX_PAGES}")
        for page in pages:
            declared = _declared(page)
            if any(source(candidate) for source in self.sources):
                continue  # Such a source may answer only once the generation has loaded.
            try:
                await self.file(candidate, declared.entry)
                if declared.icon_is_file:
                    await self.file(candidate, declared.icon, MAX_ICON_BYTES)
            except NoSuchPage as error:
                candidate.warn(f"The page {page.name!r} lacks a file. {error}")


def _declared(page: Component) -> _Declared:
    try:
        declared = _Declared.model_validate(page.metadata)
        plain_path(declared.entry)
    except ValidationError as error:
        raise BadDeclaration(f"page {page.name!r}: {field_problems(error)}") from None
    except BadPath as error:
        raise BadDeclaration(f"page {page.name!r}: entry: {error}") from None
    return declared


async def _from_folder(generation: Generation, path: PurePosixPath, limit: int) -> bytes:
    return await asyncio.to_thread(read_beneath, generation.snapshot.folder, FOLDER / path, limit)
