"""`ctx.frequency`: how often the agent speaks unprompted."""

from typing import Any

from plugbay_sdk.capabilities.base import Capability, Getter, Json, flag
from plugbay_sdk.capabilities.proxy import Proxy, method


class FrequencyGetAdjust(Getter[float], name="frequency.get_adjust", key="value"):
    """Give a chat's multiplier; 1.0 if unset."""

    chat_id: str


class FrequencySetAdjust(Capability[None], name="frequency.set_adjust"):
    """Set a chat's multiplier until the host stops."""

    chat_id: str
    value: float

    @classmethod
    def answer(cls, result: None) -> Any:
        return {"success": True}

    @classmethod
    def unwrap(cls, answer: Any, args: Json) -> bool:
        return flag(answer)


class FrequencyGetCurrentTalkValue(Getter[float], name="frequency.get_current_talk_value", key="value"):
    """Give the multiplier times the configured talk value."""

    chat_id: str


class FrequencyProxy(Proxy):
    get_adjust = method(FrequencyGetAdjust)
    set_adjust = method(FrequencySetAdjust)
    get_current_talk_value = method(FrequencyGetCurrentTalkValue)
