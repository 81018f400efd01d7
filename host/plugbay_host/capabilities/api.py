"""`ctx.api`: calls between plugins."""

from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.routing.apis import Apis, ApiUnavailable, is_dynamic
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.generation import Generation
from plugbay_sdk.capabilities.api import ApiCall, ApiGet, ApiList, ApiReplaceDynamic
from plugbay_sdk.errors import CallFailed


def provide(capabilities: Capabilities, apis: Apis) -> None:
    @capabilities.provides(ApiCall)
    async def call_api(call: ApiCall, caller: Generation) -> Any:
        try:
            return await apis.call(caller, call.api_name, call.version, call.args)
        except CallFailed as error:
            raise ApiUnavailable(error.message) from None

    @capabilities.provides(ApiGet)
    async def get(call: ApiGet, caller: Generation) -> dict[str, Any] | None:
        try:
            return _info(apis.resolve(caller, call.api_name, call.version))
        except ApiUnavailable:
            return None

    @capabilities.provides(ApiList)
    async def list_apis(call: ApiList, caller: Generation) -> list[dict[str, Any]]:
        found = apis.visible(caller, call.api_name, call.version)
        found.sort(key=lambda api: (api.plugin_id, api.name, api.version))
        return [_info(api) for api in found if api.enabled and call.plugin_id in ("", api.plugin_id)]

    @capabilities.provides(ApiReplaceDynamic)
    async def replace_dynamic(call: ApiReplaceDynamic, caller: Generation) -> dict[str, Any]:
        count, offlined = apis.replace_dynamic(caller, call.apis, call.offline_reason)
        return {"count": count, "offlined": offlined}


def _info(api: Component) -> dict[str, Any]:
    return {
        "name": api.name,
        "full_name": api.full_name,
        "plugin_id": api.plugin_id,
        "description": api.metadata.get("description", ""),
        "version": api.version,
        "public": bool(api.metadata.get("public")),
        "enabled": api.enabled,
        "dynamic": is_dynamic(api),
        "offline_reason": api.metadata.get("offline_reason", ""),
        "metadata": api.metadata,
    }
