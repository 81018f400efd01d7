"""`ctx.frequency`: how often the agent speaks in a group."""

import math

from plugbay_host.agent.service import Agent
from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.generation import Generation
from plugbay_sdk.capabilities.frequency import (
    FrequencyGetAdjust,
    FrequencyGetCurrentTalkValue,
    FrequencySetAdjust,
)


def provide(capabilities: Capabilities, agent: Agent) -> None:
    @capabilities.provides(FrequencyGetAdjust)
    async def get_adjust(call: FrequencyGetAdjust, caller: Generation) -> float:
        return agent.attention.adjustment(call.chat_id)

    @capabilities.provides(FrequencySetAdjust)
    async def set_adjust(call: FrequencySetAdjust, caller: Generation) -> None:
        if not math.isfinite(call.value):
            raise PlugbayError(f"`value` must be a finite number, not {call.value}.")
        agent.attention.adjust(agent.chat.chats.require(call.chat_id), call.value)

    @capabilities.provides(FrequencyGetCurrentTalkValue)
    async def get_talk_value(call: FrequencyGetCurrentTalkValue, caller: Generation) -> float:
        return agent.attention.talk_value(call.chat_id)
