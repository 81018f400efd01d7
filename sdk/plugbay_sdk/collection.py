"""Collects a plugin's declarations from the marks that decorators leave on its methods."""

from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NamedTuple

from plugbay_sdk.signatures import keywords, summary
from plugbay_sdk.types import ComponentInfo, ComponentType, LLMProviderInfo

COMPONENT_MARK = "__maibot_component_info__"
PROVIDER_MARK = "__maibot_llm_provider_info__"
PENDING_MARK = "__plugbay_pending_tool__"
_DOCUMENTED = (ComponentType.COMMAND, ComponentType.JOB, ComponentType.ROUTE, ComponentType.SERVICE)
_SCOPES = ("chat_scope", "allowed_session")


class PendingTool(NamedTuple):
    """A tool is described again once its method is bound, and the types that it names all exist."""

    complete: Callable[[Callable[..., Any]], ComponentInfo]
    lacks_parameters: bool


def collect_components(instance: object) -> list[dict[str, Any]]:
    """The `{name, type, metadata}` declarations of an instance's handlers, in order of attribute name."""
    declarations = []
    for attribute, info in _marked(instance, COMPONENT_MARK, ComponentInfo):
        handler = getattr(instance, attribute)
        if info.type is ComponentType.TOOL and (pending := getattr(handler, PENDING_MARK, None)):
            info = pending.complete(handler)
        elif info.type in _DOCUMENTED and not info.description and not keywords(handler).takes_any:
            info = info.model_copy(update={"description": summary(handler)})
        fields = plain(info.model_dump(exclude={"name", "type", "metadata"}))
        metadata = plain(info.metadata) | fields | {"handler_name": attribute}
        scopes = {key: plain(metadata[key]) for key in _SCOPES if key in metadata}
        name = info.name or getattr(handler, "__name__", attribute)
        declarations.append({"name": name, "type": info.type.value, "metadata": metadata, **scopes})
    return declarations


def collect_llm_providers(instance: object) -> list[dict[str, Any]]:
    return [
        info.model_dump(exclude={"metadata"})
        | {"metadata": plain(info.metadata) | {"handler_name": attribute}}
        for attribute, info in _marked(instance, PROVIDER_MARK, LLMProviderInfo)
    ]


def is_typed_tool(handler: Callable[..., Any]) -> bool:
    """Whether a bound tool's schema comes from its signature."""
    pending: PendingTool | None = getattr(handler, PENDING_MARK, None)
    return pending is not None and pending.lacks_parameters and not keywords(handler).takes_any


def _marked[Info](instance: object, marker: str, kind: type[Info]) -> Iterator[tuple[str, Info]]:
    for attribute in dir(instance):
        try:
            info = getattr(getattr(instance, attribute), marker, None)
        except Exception:
            # Properties such as `ctx` and `config` raise until the plugin is loaded.
            continue
        if isinstance(info, kind):
            yield attribute, info


def plain(value: Any) -> Any:
    """A copy with enums as their values, which a plugin's `get_components` may edit freely."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.value if isinstance(value, Enum) else value
