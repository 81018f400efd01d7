"""`ctx.api`: calls between plugins."""

import builtins
from dataclasses import KW_ONLY
from typing import Any

from plugbay_sdk.capabilities.base import Getter, Json, Operation, arg, flag
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.shapes import ApiInfo

DEFAULT_OFFLINE_REASON = "动态 API 已下线"


class ApiCall(Getter[Any], name="api.call", key="result"):
    """Call an API by its name or full name, and give its handler's return value."""

    api_name: str
    _: KW_ONLY
    version: str = ""
    args: Json = arg(default={})


class ApiGet(Getter[ApiInfo | None], name="api.get", key="api"):
    """Describe the API that a name resolves to, or give None."""

    api_name: str
    _: KW_ONLY
    version: str = ""


class ApiList(Getter[list[ApiInfo]], name="api.list", key="apis"):
    """List the enabled APIs that the caller can see."""

    _: KW_ONLY
    plugin_id: str = ""
    api_name: str = arg(default="", also=("name",))
    version: str = ""


class ApiReplaceDynamic(Operation[Json], name="api.replace_dynamic", needs_declaration=False):
    """Replace the caller's dynamic APIs. Calls to those left out fail with `offline_reason`."""

    apis: list[Json]
    _: KW_ONLY
    offline_reason: str = DEFAULT_OFFLINE_REASON


class ApiProxy(Proxy):
    get = method(ApiGet)
    list = method(ApiList)
    _call = method(ApiCall)
    _replace_dynamic = method(ApiReplaceDynamic)

    async def call(self, api_name: str, *, version: str = "", **kwargs: Any) -> Any:
        """Call an API. Every other keyword goes to its handler, `timeout_ms` included."""
        return await self._call(api_name, version=version, args=kwargs)

    async def replace_dynamic_apis(
        self, apis: builtins.list[Json], *, offline_reason: str = DEFAULT_OFFLINE_REASON
    ) -> bool:
        """Replace this plugin's dynamic APIs; `Plugin.sync_dynamic_apis` is the usual way."""
        return flag(await self._replace_dynamic(apis, offline_reason=offline_reason))
