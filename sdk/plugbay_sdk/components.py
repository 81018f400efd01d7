"""The decorators that declare components.

A decorator only marks the function. Keywords it does not name go into the declaration's metadata;
`enabled`, `chat_scope`, `allowed_session` and `timeout_ms` have an effect on every kind.
"""

import inspect
import warnings
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NoReturn, Protocol

from plugbay_sdk.collection import COMPONENT_MARK, PENDING_MARK, PROVIDER_MARK, PendingTool, plain
from plugbay_sdk.collection import collect_components as collect_components
from plugbay_sdk.collection import collect_llm_providers as collect_llm_providers
from plugbay_sdk.enums import (
    ActivationType,
    ChatMode,
    ErrorPolicy,
    EventType,
    HookMode,
    HookOrder,
    MessageGatewayRouteType,
)
from plugbay_sdk.signatures import keywords, summary, tool_arguments
from plugbay_sdk.tool_parameters import (
    ToolParameterInfo,
    action_schema,
    build_tool_detailed_description,
    object_schema,
)
from plugbay_sdk.types import (
    ActionComponentInfo,
    APIComponentInfo,
    CommandComponentInfo,
    ComponentInfo,
    EventHandlerComponentInfo,
    HomeCardComponentInfo,
    HookHandlerComponentInfo,
    JobComponentInfo,
    LLMProviderInfo,
    MessageGatewayComponentInfo,
    ReplyExtensionComponentInfo,
    ServiceComponentInfo,
    ToolComponentInfo,
)

type Parameters = Sequence[ToolParameterInfo] | dict[str, Any] | None


class Decorator(Protocol):
    def __call__[Handler: Callable[..., Any]](self, handler: Handler, /) -> Handler: ...


def API(
    name: str, description: str = "", version: str = "1", public: bool = False, **metadata: Any
) -> Decorator:
    """A function for `ctx.api.call`. Other plugins reach it only if it is `public`."""
    return declare(
        APIComponentInfo,
        metadata,
        name=name,
        description=description,
        version=api_version(version),
        public=public,
    )


def Command(
    name: str, description: str = "", pattern: str = "", aliases: Sequence[str] | None = None, **metadata: Any
) -> Decorator:
    """Runs when `pattern` is found in a message, or the message starts with an alias."""
    return declare(
        CommandComponentInfo,
        metadata,
        name=name,
        description=description,
        command_pattern=pattern,
        aliases=aliases,
    )


def Tool(
    name: str = "",
    description: str = "",
    brief_description: str = "",
    detailed_description: str = "",
    parameters: Parameters = None,
    *,
    platforms: str | Sequence[str] | None = None,
    **metadata: Any,
) -> Decorator:
    """A function that the model may call. Without `**kwargs`, its signature and docstring describe it."""
    brief = brief_description or description
    allowed = _platforms(platforms)

    def describe(name: str, brief: str, parameters: Parameters) -> ComponentInfo:
        return _tool(dict(metadata), name, brief, detailed_description, parameters, platforms=allowed)

    def complete(handler: Callable[..., Any]) -> ComponentInfo:
        full_name = name or handler.__name__
        # Every MaiBot tool takes `**kwargs`, and declares no more than its decorator says.
        if keywords(handler).takes_any:
            return describe(full_name, brief, parameters)
        text = brief or summary(handler)
        if parameters is not None:
            return describe(full_name, text, parameters)
        try:
            schema = tool_arguments(handler).schema()
        except Exception as error:
            reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
            raise TypeError(
                f"The signature of the tool {full_name!r} has no JSON Schema: {reason}. "
                "Use JSON types, enums, dataclasses and pydantic models, or give `parameters`."
            ) from None
        return describe(full_name, text, schema if schema["properties"] else None)

    declared = _mark(COMPONENT_MARK, describe(name, brief, parameters))
    return lambda handler: _mark(PENDING_MARK, PendingTool(complete, parameters is None))(declared(handler))


def Action(
    name: str,
    description: str = "",
    activation_type: ActivationType | str = ActivationType.ALWAYS,
    activation_keywords: Sequence[str] | None = None,
    activation_probability: float = 1.0,
    chat_mode: ChatMode | str = ChatMode.NORMAL,
    action_parameters: dict[str, Any] | None = None,
    action_require: Sequence[str] | None = None,
    associated_types: Sequence[str] | None = None,
    parallel_action: bool = False,
    action_prompt: str = "",
    **metadata: Any,
) -> Decorator:
    """Deprecated: declares a tool whose parameters are all optional strings."""
    warnings.warn("@Action is deprecated. Use @Tool.", DeprecationWarning, stacklevel=2)
    action = _build(
        ActionComponentInfo,
        name=name,
        activation_type=activation_type,
        activation_keywords=activation_keywords,
        activation_probability=activation_probability,
        chat_mode=chat_mode,
        action_parameters=action_parameters,
        action_require=action_require,
        associated_types=associated_types,
        parallel_action=parallel_action,
        action_prompt=action_prompt,
    )
    metadata |= plain(action.model_dump(exclude=set(ComponentInfo.model_fields)))
    metadata |= {"legacy_action": True, "legacy_component_type": "ACTION"}
    if action.activation_type is ActivationType.NEVER:
        metadata["visibility"] = "hidden"
    guidance = "\n".join([action.action_prompt, *(f"- {rule}" for rule in action.action_require)])
    parameters = action_schema(action.action_parameters)
    info = _tool(metadata, name, description, guidance, parameters, invoke_method="plugin.invoke_action")
    return _mark(COMPONENT_MARK, info)


def EventHandler(
    name: str,
    description: str = "",
    event_type: EventType | str = EventType.ON_MESSAGE,
    intercept_message: bool = False,
    weight: int = 0,
    **metadata: Any,
) -> Decorator:
    """Hears an event. Intercepting handlers run first, by descending `weight`, and may stop it."""
    return declare(
        EventHandlerComponentInfo,
        metadata,
        name=name,
        description=description,
        event_type=event_type,
        intercept_message=intercept_message,
        weight=weight,
    )


def HookHandler(
    hook: str,
    *,
    name: str = "",
    description: str = "",
    mode: HookMode | str = HookMode.BLOCKING,
    order: HookOrder | str = HookOrder.NORMAL,
    timeout_ms: int = 0,
    error_policy: ErrorPolicy | str = ErrorPolicy.SKIP,
    **metadata: Any,
) -> Decorator:
    """Runs at a hook point. A blocking handler may change the payload or abort."""
    return declare(
        HookHandlerComponentInfo,
        metadata,
        name=_text(name),
        description=description,
        hook=required_text(hook, "@HookHandler's hook"),
        mode=mode,
        order=order,
        timeout_ms=timeout_ms,
        error_policy=error_policy,
    )


def MessageGateway(
    route_type: str,
    *,
    name: str = "",
    description: str = "",
    platform: str = "",
    protocol: str = "",
    account_id: str = "",
    scope: str = "",
    **metadata: Any,
) -> Decorator:
    """Joins a chat platform: `send`, `receive` or `duplex`. The function delivers outbound messages."""
    direction = _text(route_type).lower()
    return declare(
        MessageGatewayComponentInfo,
        metadata,
        name=_text(name),
        description=description,
        route_type=MessageGatewayRouteType.RECEIVE if direction in ("recv", "recive") else direction,
        platform=_text(platform),
        protocol=_text(protocol),
        account_id=_text(account_id),
        scope=_text(scope),
    )


def ReplyExtension(
    name: str,
    description: str = "",
    parameters: Parameters = None,
    *,
    platforms: str | Sequence[str] | None = None,
    priority: int = 0,
    timeout_ms: int = 60000,
    chat_scope: str = "all",
    allowed_session: Sequence[str] | None = None,
    enabled: bool = True,
    **metadata: Any,
) -> Decorator:
    """Shapes a reply for which the model selects it."""
    schema = object_schema(parameters)
    schema.setdefault("additionalProperties", False)
    return declare(
        ReplyExtensionComponentInfo,
        metadata | {"enabled": enabled},
        name=name,
        description=description,
        parameters_schema=schema,
        platforms=_platforms(platforms),
        priority=priority,
        timeout_ms=timeout_ms,
        chat_scope=chat_scope,
        allowed_session=_sessions(allowed_session),
    )


def HomeCard(
    name: str,
    title: str,
    content: Any = "",
    *,
    description: str = "",
    link_url: str = "",
    link_label: str = "",
    icon: str = "",
    width: str = "medium",
    order: int = 1000,
    **metadata: Any,
) -> Decorator:
    """A card on the console's home page. The function is never called."""
    return declare(
        HomeCardComponentInfo,
        metadata,
        name=required_text(name, "@HomeCard's name"),
        title=required_text(title, "@HomeCard's title"),
        content=content,
        description=description,
        link_url=link_url,
        link_label=link_label,
        icon=icon,
        width=width,
        order=order,
    )


def LLMProvider(
    client_type: str, *, name: str = "", description: str = "", version: str = "1.0.0", **metadata: Any
) -> Decorator:
    """Serves model requests for providers configured with this `client_type`."""
    client_type = required_text(client_type, "@LLMProvider's client_type")
    info = _build(
        LLMProviderInfo,
        client_type=client_type,
        name=_text(name) or client_type,
        description=description,
        version=_text(version) or None,
        metadata=metadata,
    )
    return _mark(PROVIDER_MARK, info)


def Job(
    name: str = "",
    description: str = "",
    *,
    every: float | str | timedelta | None = None,
    cron: str | None = None,
    timezone: str | None = None,
    catch_up: bool = True,
    **metadata: Any,
) -> Decorator:
    """Fired by the host, once per due time: `every` so many seconds (or `"90s"`, `"1h30m"`), or by `cron`."""
    interval = every.total_seconds() if isinstance(every, timedelta) else every
    schedule = {"every": interval, "cron": cron, "timezone": timezone, "catch_up": catch_up}
    return _coroutine(declare(JobComponentInfo, metadata, name=name, description=description, **schedule))


def Service(name: str = "", description: str = "", **metadata: Any) -> Decorator:
    """Runs for as long as its generation serves, never in two at once. If it ends, it is restarted."""
    return _coroutine(declare(ServiceComponentInfo, metadata, name=name, description=description))


def WorkflowStep(*args: Any, **kwargs: Any) -> NoReturn:
    raise RuntimeError("@WorkflowStep no longer exists. Use @HookHandler.")


def api_version(version: object) -> str:
    return _text(version) or "1"


def required_text(value: object, what: str) -> str:
    if text := _text(value):
        return text
    raise ValueError(f"{what} must not be blank.")


def _tool(
    metadata: dict[str, Any], name: str, brief: str, details: str, parameters: Parameters, **fields: Any
) -> ComponentInfo:
    description = _text(brief) or f"工具 {name}"
    fields["parameters_raw" if isinstance(parameters, dict) else "parameters"] = parameters
    return _info(
        ToolComponentInfo,
        metadata,
        name=name,
        description=description,
        brief_description=description,
        detailed_description=build_tool_detailed_description(object_schema(parameters), _text(details)),
        **fields,
    )


def declare(kind: type[ComponentInfo], metadata: dict[str, Any], /, **fields: Any) -> Decorator:
    return _mark(COMPONENT_MARK, _info(kind, metadata, **fields))


def _coroutine(mark: Decorator) -> Decorator:
    def decorate[Handler: Callable[..., Any]](handler: Handler, /) -> Handler:
        if not inspect.iscoroutinefunction(getattr(handler, "__func__", handler)):
            raise TypeError(
                f"{handler.__name__} must be `async def`, so that it can be stopped. "
                "Run blocking code with asyncio.to_thread()."
            )
        return mark(handler)

    return decorate


def _info(kind: type[ComponentInfo], metadata: dict[str, Any], /, **fields: Any) -> ComponentInfo:
    if callable(fields["name"]):
        raise TypeError('This decorator needs a name in parentheses, as in @Tool("search").')
    if "allowed_session" in metadata:
        metadata["allowed_session"] = _sessions(metadata["allowed_session"])
    return _build(kind, enabled=metadata.pop("enabled", True), metadata=metadata, **fields)


def _build[Info](model: Callable[..., Info], /, **fields: Any) -> Info:
    """None stands for a field's default."""
    return model(**{name: value for name, value in fields.items() if value is not None})


def _mark(marker: str, info: object) -> Decorator:
    def decorate[Handler: Callable[..., Any]](handler: Handler, /) -> Handler:
        # A staticmethod or classmethod hands out the function inside it.
        setattr(getattr(handler, "__func__", handler), marker, info)
        return handler

    return decorate


def _text(value: object) -> str:
    return "" if value is None else str(plain(value)).strip()


def _sessions(sessions: Sequence[object] | int | None) -> list[str]:
    return [
        str(each)
        for each in ([sessions] if isinstance(sessions, str | int) else sessions or ())
        if each != ""
    ]


def _platforms(platforms: object) -> list[str]:
    names = [] if platforms is None else [platforms] if isinstance(platforms, str) else platforms
    if not isinstance(names, list | tuple) or not all(isinstance(n, str) and n.strip() for n in names):
        raise ValueError(f"platforms must be a name such as 'qq' or a list of names, not {platforms!r}.")
    return list(dict.fromkeys(name.strip().lower() for name in names))
