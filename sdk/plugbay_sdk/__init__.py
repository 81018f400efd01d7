"""What plugin authors import. Inside a runner this package is also `maibot_sdk`."""

from plugbay_sdk.capabilities.send import SendResult
from plugbay_sdk.components import (
    API,
    Action,
    Command,
    EventHandler,
    HomeCard,
    HookHandler,
    Job,
    LLMProvider,
    MessageGateway,
    ReplyExtension,
    Service,
    Tool,
    WorkflowStep,
)
from plugbay_sdk.config import Field, PluginConfigBase
from plugbay_sdk.context import PluginContext, PluginPaths
from plugbay_sdk.errors import CallFailed, ErrorCode
from plugbay_sdk.llm_provider import LLMProviderBase
from plugbay_sdk.plugin import MaiBotPlugin, Plugin
from plugbay_sdk.types import CONFIG_RELOAD_SCOPE_SELF, ON_BOT_CONFIG_RELOAD, ON_MODEL_CONFIG_RELOAD
from plugbay_sdk.web import Page, Route

# The MaiBot SDK version whose API this is; plugins and manifests compare against it.
__version__ = "2.16.0"

__all__ = [
    "API",
    "CONFIG_RELOAD_SCOPE_SELF",
    "ON_BOT_CONFIG_RELOAD",
    "ON_MODEL_CONFIG_RELOAD",
    "Action",
    "CallFailed",
    "Command",
    "ErrorCode",
    "EventHandler",
    "Field",
    "HomeCard",
    "HookHandler",
    "Job",
    "LLMProvider",
    "LLMProviderBase",
    "MaiBotPlugin",
    "MessageGateway",
    "Page",
    "Plugin",
    "PluginConfigBase",
    "PluginContext",
    "PluginPaths",
    "ReplyExtension",
    "Route",
    "SendResult",
    "Service",
    "Tool",
    "WorkflowStep",
]
