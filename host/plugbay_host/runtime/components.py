"""What a generation offers: its declarations, checked."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.schedules import BadSchedule, Schedule
from plugbay_sdk.types import normalize_component_type_name
from plugbay_sdk.wording import field_problems

# They are checked and indexed on the event loop.
MAX_COMPONENTS = 1000

ComponentKey = tuple[str, str]
# Takes the keyword arguments that a plugin's own handler would get.
HostHandler = Callable[[dict[str, Any]], Awaitable[Any]]


class BadDeclaration(PlugbayError):
    pass


@dataclass(slots=True, eq=False)
class Component:
    plugin_id: str
    type: str
    name: str
    metadata: dict[str, Any]
    handler: str = ""
    enabled: bool = True
    # In seconds. None leaves it to whoever calls.
    timeout: float | None = None
    chat_scope: str = "all"
    allowed_sessions: frozenset[str] = frozenset()
    # A job's.
    schedule: Schedule | None = None
    # For what the manifest declares as data, the host is the handler. No swap needs to wait for it.
    in_host: HostHandler | None = None
    full_name: str = field(init=False)
    version: str = field(init=False)
    # The hook or the event that it handles.
    point: str | None = field(init=False)
    # Unique within a plugin. An API's identity includes its version.
    key: ComponentKey = field(init=False)
    # Whether it is limited to some chats.
    scoped: bool = field(init=False)

    def __post_init__(self) -> None:
        self.full_name = f"{self.plugin_id}.{self.name}"
        self.version = str(self.metadata.get("version") or "").strip() or "1"
        self.point = str(self.metadata.get("hook") or self.metadata.get("event_type") or "") or None
        self.key = self.type, f"{self.name}@{self.version}" if self.type == "API" else self.name
        self.scoped = bool(self.allowed_sessions) or self.chat_scope in ("group", "private")

    def allows(self, session_id: str, platform: str, group_id: str | None) -> bool:
        """Whether the component applies in this chat."""
        if self.chat_scope == ("private" if group_id else "group"):
            return False
        allowed = self.allowed_sessions
        return not allowed or not allowed.isdisjoint((session_id, group_id, f"{platform}:{group_id}"))


class _Metadata(BaseModel):
    model_config = ConfigDict(extra="allow")

    enabled: bool = True
    handler_name: str | None = None
    timeout_ms: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class _Declaration(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    name: str = Field(min_length=1)
    type: Annotated[str, BeforeValidator(normalize_component_type_name)]
    metadata: _Metadata = _Metadata()
    chat_scope: str | None = None
    allowed_session: list[str] | None = None


def parse_components(plugin_id: str, declarations: Collection[Any]) -> dict[ComponentKey, Component]:
    """All or nothing. Of two with one key the later wins, as it does in a class body."""
    if len(declarations) > MAX_COMPONENTS:
        raise BadDeclaration(
            f"it declares {len(declarations):,} components, and the limit is {MAX_COMPONENTS:,}. "
            "Let one handler serve several cases, or split the plugin"
        )
    components = (_parse(plugin_id, position, raw) for position, raw in enumerate(declarations, 1))
    return {component.key: component for component in components}


def _parse(plugin_id: str, position: int, raw: Any) -> Component:
    try:
        declared = _Declaration.model_validate(raw)
    except ValidationError as error:
        name = raw.get("name") if isinstance(raw, dict) else None
        raise BadDeclaration(
            f"component {name or position!r}: {field_problems(error, 1)}. "
            "Correct its decorator or get_components()"
        ) from None
    metadata = dict(raw.get("metadata") or {})
    if declared.type == "ACTION":
        metadata["legacy_action"] = True
    return Component(
        plugin_id,
        "TOOL" if declared.type == "ACTION" else declared.type,
        declared.name,
        metadata,
        handler=declared.metadata.handler_name or "",
        enabled=declared.metadata.enabled,
        timeout=(declared.metadata.timeout_ms or 0) / 1000 or None,
        chat_scope=(declared.chat_scope or "all").lower(),
        allowed_sessions=frozenset(declared.allowed_session or ()),
        schedule=_schedule(declared.name, metadata) if declared.type == "JOB" else None,
    )


def _schedule(name: str, metadata: dict[str, Any]) -> Schedule:
    try:
        return Schedule.parse(
            every=metadata.get("every"),
            cron=metadata.get("cron"),
            timezone=metadata.get("timezone"),
            catch_up=bool(metadata.get("catch_up", True)),
        )
    except BadSchedule as error:
        raise BadDeclaration(f"job {name!r}: {error}") from None
