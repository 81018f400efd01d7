"""`ctx.gateway`: a gateway reports its connection and hands in what it receives."""

from typing import Any

from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.chat.service import Chat
from plugbay_host.runtime.generation import Generation
from plugbay_host.store.routes import Route
from plugbay_sdk.capabilities.gateway import GatewayRouteMessage, GatewayUpdateState


def provide(capabilities: Capabilities, chat: Chat) -> None:
    @capabilities.provides(GatewayUpdateState)
    async def update_state(call: GatewayUpdateState, caller: Generation) -> dict[str, Any]:
        if not call.ready:
            chat.gateways.report_not_ready(caller, call.gateway_name)
            return {"accepted": True, "ready": False, "route_key": {}}
        reported = Route(call.platform, call.account_id, call.scope)
        route = chat.gateways.report_ready(caller, call.gateway_name, reported)
        return {"accepted": True, "ready": True, "route_key": route.as_dict()}

    @capabilities.provides(GatewayRouteMessage)
    async def route_message(call: GatewayRouteMessage, caller: Generation) -> dict[str, Any]:
        accepted, route = await chat.inbound.accept(caller, call)
        return {"accepted": accepted, "route_key": route.as_dict()}
