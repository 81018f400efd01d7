import pytest

from plugbay_sdk import (
    API,
    Action,
    Command,
    EventHandler,
    HomeCard,
    HookHandler,
    LLMProvider,
    MessageGateway,
    Plugin,
    ReplyExtension,
    Tool,
    WorkflowStep,
)
from plugbay_sdk.types import HookMode, MessageGatewayRouteType, ToolParameterInfo, tool_schema


def declare(decorator):
    def handler(self): ...

    assert decorator(handler) is handler
    [declaration] = type("Example", (Plugin,), {"handler": handler})().get_components()
    return declaration


def test_a_declaration_holds_extras_and_the_kind_s_keys():
    assert declare(Command("hi", "Greets", r"^/hi", permission="operator", handler_name="x")) == {
        "name": "hi",
        "type": "COMMAND",
        "metadata": {
            "description": "Greets",
            "enabled": True,
            "command_pattern": "^/hi",
            "aliases": [],
            "permission": "operator",
            "handler_name": "handler",
        },
    }


@pytest.mark.parametrize(
    "decorator", [API, Command, Tool, EventHandler, HookHandler, MessageGateway, ReplyExtension]
)
def test_every_kind_honours_enabled_and_scopes(decorator):
    declaration = declare(decorator("send", enabled=False, chat_scope="group", allowed_session=[123]))
    assert declaration["metadata"]["enabled"] is False
    assert (declaration["chat_scope"], declaration["allowed_session"]) == ("group", ["123"])


def test_values_are_normalised():
    hook = declare(HookHandler(" a.b ", mode=HookMode.OBSERVE))
    assert (hook["name"], hook["metadata"]["hook"], str(hook["metadata"]["mode"])) == (
        "handler",
        "a.b",
        "observe",
    )
    assert declare(MessageGateway("RECV"))["metadata"]["route_type"] == "receive"
    assert declare(MessageGateway(MessageGatewayRouteType.DUPLEX))["metadata"]["route_type"] == "duplex"
    assert declare(API("a", version=" "))["metadata"]["version"] == "1"
    assert declare(Tool("t", platforms=[" QQ", "qq"]))["metadata"]["platforms"] == ["qq"]
    assert declare(Tool("t", "long", "brief"))["metadata"]["description"] == "brief"


@pytest.mark.parametrize(
    ("decorate", "complaint"),
    [
        (lambda: HookHandler(" "), "hook must not be blank"),
        (lambda: HookHandler("a", mode="later"), "'blocking' or 'observe'"),
        (lambda: LLMProvider(""), "client_type must not be blank"),
        (lambda: HomeCard("card", ""), "title must not be blank"),
        (lambda: MessageGateway("sideways"), "'send', 'receive' or 'duplex'"),
        (lambda: Tool("t", platforms=[""]), "platforms must be"),
        (lambda: Tool("t", parameters="city"), "parameters must be"),
    ],
)
def test_bad_arguments_are_refused_on_decoration(decorate, complaint):
    with pytest.raises(ValueError, match=complaint):
        decorate()


def test_misused_decorators_name_the_fix():
    with pytest.raises(RuntimeError, match="Use @HookHandler"):
        WorkflowStep("x")
    with pytest.raises(TypeError, match="needs a name"):
        Tool(lambda self: None)


def test_collection_is_alphabetical_and_inherited_and_the_outer_decorator_wins():
    class Base(Plugin):
        @Tool("last")
        @staticmethod
        def z(): ...

    class Example(Base):
        @Command("outer")
        @LLMProvider("mine", region="eu")
        @Tool("inner")
        def a(self): ...

        @property
        def broken(self):
            raise KeyError

    assert [each["name"] for each in Example().get_components()] == ["outer", "last"]
    assert Example().get_llm_providers() == [
        {
            "client_type": "mine",
            "name": "mine",
            "description": "",
            "version": "1.0.0",
            "metadata": {"region": "eu", "handler_name": "a"},
        }
    ]


def test_editing_a_declaration_does_not_change_the_next():
    class Example(Plugin):
        @Command("c", aliases=["/c"], tags=["a"])
        def c(self): ...

    edited = Example().get_components()[0]["metadata"]
    edited["aliases"].clear()
    edited["tags"].clear()
    fresh = Example().get_components()[0]["metadata"]
    assert (fresh["aliases"], fresh["tags"]) == (["/c"], ["a"])


def test_an_action_is_a_tool_that_keeps_its_guidance():
    with pytest.deprecated_call():
        action = Action(
            "act", activation_type="never", action_parameters={"p": "text"}, action_require=["Be kind"]
        )
    declaration = declare(action)
    metadata = declaration["metadata"]
    assert (declaration["type"], metadata["legacy_action"], metadata["visibility"]) == (
        "TOOL",
        True,
        "hidden",
    )
    assert "Be kind" in metadata["detailed_description"]
    assert tool_schema(metadata)["properties"] == {"p": {"type": "string", "description": "text"}}


def test_a_reply_extension_s_schema_is_closed():
    schema = declare(ReplyExtension("r"))["metadata"]["parameters_schema"]
    assert schema == {"type": "object", "properties": {}, "additionalProperties": False}


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("parameters", "properties", "required"),
    [
        (None, {}, []),
        (
            [
                ToolParameterInfo(name="a", param_type="float", default=0),
                ToolParameterInfo(name="b", param_type="array", required=False),
            ],
            {
                "a": {"type": "number", "description": "", "default": 0},
                "b": {"type": "array", "description": "", "items": {}},
            },
            ["a"],
        ),
        ([{"name": "a", "type": "integer"}], {"a": {"type": "integer", "description": ""}}, ["a"]),
        ({"a": TEXT | {"required": True}, "b": TEXT, "junk": 1}, {"a": TEXT, "b": TEXT}, ["a"]),
        ({"properties": {"a": TEXT}, "required": ["a"]}, {"a": TEXT}, ["a"]),
        (
            {"a": {"properties": {"b": {"type": "array"}}}},
            {"a": {"type": "object", "properties": {"b": {"type": "array", "items": {}}}}},
            [],
        ),
    ],
)
def test_declared_and_hand_written_parameters_give_one_schema(parameters, properties, required):
    expected = {"type": "object", "properties": properties, "required": required}
    assert tool_schema(declare(Tool("t", parameters=parameters))["metadata"]) == expected
    assert tool_schema({"parameters": parameters}) == expected
