"""Every kind of component, declared in each of the ways that SDK 2.x allows."""

from maibot_sdk import (
    API,
    Action,
    Command,
    EventHandler,
    HomeCard,
    HookHandler,
    LLMProvider,
    MaiBotPlugin,
    MessageGateway,
    ReplyExtension,
    Tool,
)
from maibot_sdk.types import (
    ActivationType,
    ErrorPolicy,
    EventType,
    HookMode,
    HookOrder,
    ToolParameterInfo,
    ToolParamType,
)

LISTED = [
    ToolParameterInfo(name="city", description="城市", enum_values=["Oslo", "北京"]),
    ToolParameterInfo(name="days", param_type=ToolParamType.INTEGER, required=False, default=3),
    ToolParameterInfo(name="scale", param_type="float"),
    ToolParameterInfo(name="tags", param_type=ToolParamType.ARRAY, items_schema={"type": "string"}),
    ToolParameterInfo(
        name="place",
        param_type=ToolParamType.OBJECT,
        properties={"x": {"type": "number"}},
        required_properties=["x"],
        additional_properties=False,
    ),
]
LIMITED = {"enabled": False, "chat_scope": "group", "allowed_session": ["qq:1"]}
SCHEMA = {"type": "object", "properties": {"mood": {"type": "string", "description": "How."}}}


class Inherited(MaiBotPlugin):
    @Command("inherited", pattern="^/inherited")
    async def from_the_base(self, **kwargs): ...


class Components(Inherited):
    config_reload_subscriptions = ("model", "bot", "model")

    def __init__(self):
        super().__init__()
        self.register_dynamic_api("late", self.bare_api, version="2", public=True, team="a")

    @API("bare")
    async def bare_api(self): ...

    @API("sum", description="Adds.", version=" 2 ", public=True, timeout_ms=500)
    async def public_api(self, a, b): ...

    @Command("roll", "Rolls.", r"^/roll (?P<n>\d+)", ["/r"], permission="operator", **LIMITED)
    async def command(self, **kwargs):
        """A docstring does not replace the description."""

    @Tool("bare_tool")
    async def bare_tool(self, **kwargs):
        """Nor does it supply one."""

    @Tool("listed", brief_description="Brief.", detailed_description="More.", parameters=LISTED)
    async def listed(self, **kwargs): ...

    @Tool("schema", description="Whole.", parameters=SCHEMA, platforms=[" QQ ", "qq", "irc"], core_tool=True)
    async def schema(self, **kwargs): ...

    @Tool("mapped", parameters={"a": {"type": "string", "required": True}, "b": {"type": "integer"}})
    def mapped(self, **kwargs): ...

    @Action(
        "wave",
        "Waves.",
        ActivationType.KEYWORD,
        activation_keywords=["hi"],
        action_parameters={"hand": "Which one."},
        action_require=["When greeted."],
        associated_types=["text"],
    )
    async def action(self, **kwargs): ...

    @EventHandler("heard", event_type=EventType.POST_SEND, intercept_message=True, weight=5)
    async def event(self, **kwargs): ...

    @HookHandler("chat.receive.after_process")
    async def unnamed_hook(self, **kwargs): ...

    @HookHandler(
        "send_service.before_send",
        name="guard",
        mode=HookMode.OBSERVE,
        order=HookOrder.LATE,
        timeout_ms=50,
        error_policy=ErrorPolicy.LOG,
    )
    async def hook(self, **kwargs): ...

    @MessageGateway("Recv", platform=" irc ", protocol="irc", account_id="bot", scope="net")
    async def gateway(self, message, route, metadata): ...

    @ReplyExtension("voice", "Speaks.", SCHEMA, priority=2, chat_scope="private", allowed_session=["1"])
    async def extension(self, **kwargs): ...

    @HomeCard("card", "Title", "Text", link_url="https://example.com/", width="wide", order=3)
    async def card(self): ...

    @LLMProvider("acme", name="Acme", version="2.0.0", region="eu")
    async def provider(self, operation, request): ...


def create_plugin():
    return Components()
