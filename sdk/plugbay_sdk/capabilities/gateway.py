"""`ctx.gateway`: how a gateway reports its connection and delivers what it receives."""

from dataclasses import KW_ONLY
from typing import Any

from plugbay_sdk.capabilities.base import Capability, Json, flag
from plugbay_sdk.capabilities.proxy import Proxy, method
from plugbay_sdk.errors import ErrorCode


class GatewayCall(Capability[Json]):
    """The raw answer is `{accepted, ...}`; the plugin gets `accepted`."""

    @classmethod
    def unwrap(cls, answer: Any, args: Json) -> bool:
        return flag(answer, "accepted")


class GatewayUpdateState(
    GatewayCall, name="gateway.update_state", needs_declaration=False, raises=ErrorCode.E_BAD_PAYLOAD
):
    """Report the gateway ready on a route, or not ready. An empty name means the plugin's only gateway."""

    gateway_name: str
    _: KW_ONLY
    ready: bool
    platform: str = ""
    account_id: str = ""
    scope: str = ""
    metadata: Json | None = None


class GatewayRouteMessage(
    GatewayCall, name="gateway.route_message", needs_declaration=False, raises=ErrorCode.E_BAD_PAYLOAD
):
    """Hand the host an inbound message. False means a duplicate or a chat the operator refuses."""

    gateway_name: str
    message: Json
    _: KW_ONLY
    route_metadata: Json | None = None
    external_message_id: str = ""
    dedupe_key: str = ""


class GatewayProxy(Proxy):
    update_state = method(GatewayUpdateState)
    route_message = method(GatewayRouteMessage)

    async def update_runtime_state(self, *, gateway_name: str, connected: bool, **options: Any) -> bool:
        """Another name for `update_state`."""
        return await self.update_state(gateway_name, ready=connected, **options)

    async def receive_external_message(self, message: Json, *, gateway_name: str, **options: Any) -> bool:
        """Another name for `route_message`."""
        return await self.route_message(gateway_name, message, **options)
