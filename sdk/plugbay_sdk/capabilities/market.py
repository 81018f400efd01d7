"""`ctx.market`: the plugin market."""

from dataclasses import KW_ONLY

from pydantic import PositiveInt

from plugbay_sdk.capabilities.base import Getter, Json
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.errors import ErrorCode


class MarketSearch(Getter[Json], name="market.search", key="result", raises=ErrorCode.E_CAPABILITY_FAILED):
    """Give one page of matching plugins."""

    query: str = ""
    _: KW_ONLY
    category: str = ""
    page: PositiveInt = 1
    limit: PositiveInt = 20
    sort_by: str = "name"
    compatible_only: bool = False
    include_manifest: bool = False
    include_stats: bool = False
    force_refresh: bool = False


class MarketGetDetail(
    Getter[Json], name="market.get_detail", key="result", raises=ErrorCode.E_CAPABILITY_FAILED
):
    """Describe a plugin and its releases."""

    plugin_id: str
    _: KW_ONLY
    force_refresh: bool = False


class MarketGetReadme(
    Getter[Json], name="market.get_readme", key="result", raises=ErrorCode.E_CAPABILITY_FAILED
):
    """Give a plugin's README."""

    plugin_id: str
    _: KW_ONLY
    max_chars: PositiveInt = 8000
    prefer_local: bool = True
    branch: str = "main"
    force_refresh: bool = False


class MarketProxy(Proxy):
    search = method(MarketSearch)
    get_detail = method(MarketGetDetail)
    get_readme = method(MarketGetReadme)
