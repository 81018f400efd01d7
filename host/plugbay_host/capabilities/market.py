"""`ctx.market`: the plugin market, to read."""

import math
from collections.abc import Mapping

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.plugins.market import Entry, Market
from plugbay_host.public_http import Networks
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.plugin import Plugin
from plugbay_host.services.readmes import Readme, local_readme, remote_readme
from plugbay_sdk.capabilities.base import Json
from plugbay_sdk.capabilities.market import MarketGetDetail, MarketGetReadme, MarketSearch

MAX_PAGE_SIZE = 50


def provide(
    capabilities: Capabilities, market: Market, plugins: Mapping[str, Plugin], also_allow: Networks
) -> None:
    def describe(entry: Entry, with_manifest: bool) -> Json:
        about = {name: value for name, value in vars(entry).items() if with_manifest or name != "manifest"}
        return about | {"installed": entry.plugin_id in plugins}

    @capabilities.provides(MarketSearch)
    async def search(call: MarketSearch, caller: Generation) -> Json:
        index = await market.load(refresh=call.force_refresh)
        found = index.search(call.query, category=call.category, compatible_only=call.compatible_only)
        if call.sort_by in ("name", "id", "author"):
            found.sort(key=lambda entry: getattr(entry, call.sort_by).casefold())
        limit = min(call.limit, MAX_PAGE_SIZE)
        pages = math.ceil(len(found) / limit)
        return {
            "success": True,
            "source": index.source,
            "stale": index.stale,
            "total": len(index.entries),
            "matched": len(found),
            "page": call.page,
            "limit": limit,
            "pagination": {
                "total_pages": pages,
                "has_next": call.page < pages,
                "has_previous": call.page > 1,
            },
            "available_categories": sorted({name for entry in index.entries for name in entry.categories}),
            "plugins": [
                describe(entry, call.include_manifest)
                for entry in found[(call.page - 1) * limit : call.page * limit]
            ],
        }

    @capabilities.provides(MarketGetDetail)
    async def get_detail(call: MarketGetDetail, caller: Generation) -> Json:
        index = await market.load(refresh=call.force_refresh)
        entry = index.find(call.plugin_id)
        return {
            "success": True,
            "source": index.source,
            "stale": index.stale,
            "plugin": describe(entry, with_manifest=True),
            "releases": [{"version": entry.version}] if entry.version else [],
        }

    async def installed_readme(plugin_id: str) -> tuple[Json, Readme] | None:
        serving = plugins[plugin_id].current if plugin_id in plugins else None
        if serving and (readme := await local_readme(serving.snapshot.folder)):
            return {"id": plugin_id, "name": serving.manifest.name}, readme
        return None

    async def find_readme(call: MarketGetReadme) -> tuple[Json, Readme]:
        """An installed plugin's needs no market, unless it is asked for by the market's id."""
        if call.prefer_local and (found := await installed_readme(call.plugin_id)):
            return found
        entry = (await market.load(refresh=call.force_refresh)).find(call.plugin_id)
        plugin = {"id": entry.id, "name": entry.name}
        if call.prefer_local and (found := await installed_readme(entry.plugin_id)):
            return plugin, found[1]
        return plugin, await remote_readme(entry.repository, call.branch, also_allow)

    @capabilities.provides(MarketGetReadme)
    async def get_readme(call: MarketGetReadme, caller: Generation) -> Json:
        plugin, readme = await find_readme(call)
        text = readme.content.decode("utf-8-sig", errors="replace")
        return {
            "success": True,
            "plugin": plugin,
            "content": text[: call.max_chars],
            "chars": min(len(text), call.max_chars),
            "truncated": len(text) > call.max_chars,
            "source": readme.source,
            "source_type": readme.source_type,
        }
