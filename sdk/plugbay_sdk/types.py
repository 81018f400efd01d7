"""The models behind declarations, and the names authors import with them."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from plugbay_sdk.enums import (
    ActivationType,
    ChatMode,
    ComponentType,
    ErrorPolicy,
    EventType,
    HookMode,
    HookOrder,
    MessageGatewayRouteType,
    ModifyFlag,
    ToolParamType,
)
from plugbay_sdk.tool_parameters import (
    ToolParameterInfo,
    build_tool_detailed_description,
    object_schema,
    tool_schema,
)

__all__ = [
    "CONFIG_RELOAD_SCOPE_SELF",
    "ON_BOT_CONFIG_RELOAD",
    "ON_MODEL_CONFIG_RELOAD",
    "APIComponentInfo",
    "ActionComponentInfo",
    "ActivationType",
    "CapabilityResult",
    "ChatMode",
    "CommandComponentInfo",
    "ComponentInfo",
    "ComponentType",
    "ErrorPolicy",
    "EventHandlerComponentInfo",
    "EventType",
    "HomeCardComponentInfo",
    "HookHandlerComponentInfo",
    "HookMode",
    "HookOrder",
    "JobComponentInfo",
    "LLMProviderInfo",
    "MessageGatewayComponentInfo",
    "MessageGatewayRouteType",
    "ModifyFlag",
    "ReplyExtensionComponentInfo",
    "ServiceComponentInfo",
    "ToolComponentInfo",
    "ToolParamType",
    "ToolParameterInfo",
    "build_tool_detailed_description",
    "normalize_component_type_name",
    "normalize_config_reload_subscription",
    "tool_schema",
]

CONFIG_RELOAD_SCOPE_SELF = "self"
ON_BOT_CONFIG_RELOAD = "bot"
ON_MODEL_CONFIG_RELOAD = "model"


def normalize_component_type_name(component_type: object) -> str:
    return ComponentType.from_value(component_type).value


def normalize_config_reload_subscription(subscription: object) -> str:
    scope = str(subscription).strip().lower()
    if scope not in (ON_BOT_CONFIG_RELOAD, ON_MODEL_CONFIG_RELOAD):
        raise ValueError(
            f"Unknown scope {subscription!r} in config_reload_subscriptions. Use 'bot' or 'model'; "
            "a plugin hears of its own config without subscribing."
        )
    return scope


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class CapabilityResult(_Model):
    success: bool
    result: Any = None
    error: str = ""


class LLMProviderInfo(_Model):
    client_type: str
    name: str = ""
    description: str = ""
    version: str = "1.0.0"
    metadata: dict[str, Any] = {}


class ComponentInfo(_Model):
    """What a decorator records. `metadata` holds the keywords that no field names."""

    name: str
    type: ComponentType
    description: str = ""
    enabled: bool = True
    metadata: dict[str, Any] = {}


class APIComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.API
    version: str = "1"
    public: bool = False


class ActionComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.ACTION
    activation_type: ActivationType = ActivationType.ALWAYS
    activation_keywords: list[str] = []
    activation_probability: float = 1.0
    chat_mode: ChatMode = ChatMode.NORMAL
    action_parameters: dict[str, Any] = {}
    action_require: list[str] = []
    associated_types: list[str] = []
    parallel_action: bool = False
    action_prompt: str = ""


class CommandComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.COMMAND
    command_pattern: str = ""
    aliases: list[str] = []


class ToolComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.TOOL
    platforms: list[str] = []
    brief_description: str = ""
    detailed_description: str = ""
    parameters: list[ToolParameterInfo] = []
    parameters_raw: dict[str, Any] = {}
    invoke_method: str = "plugin.invoke_tool"

    def get_brief_description(self) -> str:
        return self.brief_description.strip() or self.description.strip() or f"工具 {self.name}"

    def get_detailed_description(self) -> str:
        return self.detailed_description.strip() or build_tool_detailed_description(
            self.get_parameters_schema()
        )

    def get_parameters_schema(self) -> dict[str, Any] | None:
        parameters = self.parameters_raw or self.parameters
        return object_schema(parameters) if parameters else None


class EventHandlerComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.EVENT_HANDLER
    event_type: EventType = EventType.ON_MESSAGE
    intercept_message: bool = False
    weight: int = 0


class HookHandlerComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.HOOK_HANDLER
    hook: str
    mode: HookMode = HookMode.BLOCKING
    order: HookOrder = HookOrder.NORMAL
    timeout_ms: int = 0
    error_policy: ErrorPolicy = ErrorPolicy.SKIP


class MessageGatewayComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.MESSAGE_GATEWAY
    route_type: MessageGatewayRouteType
    platform: str = ""
    protocol: str = ""
    account_id: str = ""
    scope: str = ""


class HomeCardComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.HOME_CARD
    title: str
    content: Any = ""
    link_url: str = ""
    link_label: str = ""
    icon: str = ""
    width: str = "medium"
    order: int = 1000


class JobComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.JOB
    every: float | str | None = None
    cron: str | None = None
    timezone: str | None = None
    catch_up: bool = True


class ServiceComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.SERVICE


class ReplyExtensionComponentInfo(ComponentInfo):
    type: ComponentType = ComponentType.REPLY_EXTENSION
    platforms: list[str] = []
    parameters_schema: dict[str, Any] = {"type": "object", "properties": {}}
    priority: int = 0
    timeout_ms: int = 60000
    chat_scope: str = "all"
    allowed_session: list[str] = []
