"""The enumerations that declarations use. Authors import them from `plugbay_sdk.types`."""

# Not `StrEnum`: plugins see `str(member)`, and on MaiBot that is "HookMode.BLOCKING".
# ruff: noqa: UP042

from enum import Enum


class ComponentType(str, Enum):
    ACTION = "ACTION"
    API = "API"
    COMMAND = "COMMAND"
    TOOL = "TOOL"
    REPLY_EXTENSION = "REPLY_EXTENSION"
    EVENT_HANDLER = "EVENT_HANDLER"
    HOOK_HANDLER = "HOOK_HANDLER"
    HOME_CARD = "HOME_CARD"
    MESSAGE_GATEWAY = "MESSAGE_GATEWAY"
    JOB = "JOB"
    SERVICE = "SERVICE"
    ROUTE = "ROUTE"
    PAGE = "PAGE"

    @classmethod
    def from_value(cls, component_type: object) -> ComponentType:
        """Take a member or its name in any case."""
        if isinstance(component_type, cls):
            return component_type
        try:
            return cls(str(component_type).strip().upper())
        except ValueError:
            known = ", ".join(cls.__members__)
            raise ValueError(f"Unknown component type {component_type!r}. Use one of: {known}.") from None


class ActivationType(str, Enum):
    NEVER = "never"
    ALWAYS = "always"
    RANDOM = "random"
    KEYWORD = "keyword"


class ChatMode(str, Enum):
    FOCUS = "focus"
    NORMAL = "normal"
    PRIORITY = "priority"
    ALL = "all"


class EventType(str, Enum):
    UNKNOWN = "unknown"
    ON_START = "on_start"
    ON_STOP = "on_stop"
    ON_MESSAGE_PRE_PROCESS = "on_message_pre_process"
    ON_MESSAGE = "on_message"
    ON_PLAN = "on_plan"
    POST_LLM = "post_llm"
    AFTER_LLM = "after_llm"
    POST_SEND_PRE_PROCESS = "post_send_pre_process"
    POST_SEND = "post_send"
    AFTER_SEND = "after_send"


class ToolParamType(str, Enum):
    STRING = "string"
    INTEGER = "integer"
    NUMBER = "number"
    FLOAT = "float"
    BOOLEAN = "boolean"
    ARRAY = "array"
    OBJECT = "object"


class MessageGatewayRouteType(str, Enum):
    SEND = "send"
    RECEIVE = "receive"
    DUPLEX = "duplex"


class HookMode(str, Enum):
    BLOCKING = "blocking"
    OBSERVE = "observe"


class HookOrder(str, Enum):
    EARLY = "early"
    NORMAL = "normal"
    LATE = "late"


class ErrorPolicy(str, Enum):
    ABORT = "abort"
    SKIP = "skip"
    LOG = "log"


class ModifyFlag(str, Enum):
    CAN_MODIFY_PROMPT = "can_modify_prompt"
    CAN_MODIFY_RESPONSE = "can_modify_response"
    CAN_MODIFY_MESSAGE = "can_modify_message"
