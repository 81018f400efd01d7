"""The runner of an AMBRACE plugin without code. All that it has to offer is the plugin's page."""

from functools import partial
from pathlib import PurePosixPath
from typing import Any

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.declared.ambrace import KIND
from plugbay_host.runtime.kinds.in_host import Declaration, InHostRunner
from plugbay_host.runtime.kinds.page_script import with_script
from plugbay_host.runtime.kinds.start import Start


async def launch(start: Start) -> InHostRunner:
    return _Paged(start)


class _Paged(InHostRunner):
    async def load(self, config: dict[str, Any]) -> list[Declaration]:
        generation = self.generation
        manifest, files = generation.manifest, generation.snapshot.sources
        if not (entry := manifest.specs[KIND].page):
            return []
        if entry not in files:
            path = generation.snapshot.folder / manifest.file
            generation.warn(f"{path}: page: there is no file {entry[:200]!r}. Add it, or correct the path.")
            return []
        self.services.page_readers[generation] = partial(_read, files)
        return [{"type": "PAGE", "name": "page", "metadata": {"title": manifest.name, "entry": entry}}]


async def _read(files: dict[str, bytes], path: PurePosixPath, limit: int) -> bytes:
    if (content := files.get(str(path))) is None:
        raise PlugbayError(f"The plugin has no file {path}.")
    if len(content) > limit:
        raise PlugbayError(f"{path} is larger than {limit:,} bytes. Make it smaller.")
    return with_script(path, content, "ambrace.js")
