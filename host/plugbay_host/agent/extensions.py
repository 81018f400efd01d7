"""Reply extensions: plugins that shape a reply for which the model selects them."""

import asyncio
import uuid
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

from plugbay_host.chat.segments import Segment, read_segments
from plugbay_host.errors import PlugbayError
from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.handlers import report, warn
from plugbay_host.routing.schemas import BadSchema, defaults, problems, usable_schema
from plugbay_host.routing.tools import Requester
from plugbay_host.runtime.components import Component
from plugbay_sdk.errors import CallFailed

MAX_PIECES: Final = 20

_TIMEOUT: Final = 60.0


class ExtensionFailed(PlugbayError):
    """Nothing of the reply is sent. The text is for the model to read."""


class Piece(NamedTuple):
    """One message of a reply."""

    segments: list[Segment]
    quote_previous: bool = False


class Extension(NamedTuple):
    component: Component
    schema: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Selection:
    """The extensions of one reply, in order, with their parameters."""

    catalog: Catalog
    chosen: list[tuple[Component, dict[str, Any]]]
    about: dict[str, Any]

    async def prepare(self) -> list[str]:
        """What they add to the reply's instructions."""
        prompts = []
        for component, parameters in self.chosen:
            match await self._call(component, parameters, "prepare", "", []):
                case {"extra_prompt": str(prompt), **others} if not others:
                    prompts.append(prompt)
                case result if result != {}:
                    raise self._failure(component, "must return {} or {'extra_prompt': text} in `prepare`")
        return prompts

    async def before_send(self, text: str, pieces: list[Piece]) -> list[Piece]:
        for component, parameters in self.chosen:
            result = await self._call(component, parameters, "before_send", text, pieces)
            try:
                pieces = pieces if result == {} else _read_pieces(result)
            except PlugbayError as error:
                raise self._failure(component, f"returned a bad result in `before_send`: {error}") from None
        return pieces

    async def _call(
        self, component: Component, parameters: dict[str, Any], phase: str, text: str, pieces: list[Piece]
    ) -> Any:
        messages = [piece._asdict() for piece in pieces]
        kwargs = self.about | {"phase": phase, "parameters": parameters, "text": text, "messages": messages}
        plugin = self.catalog.plugins.get(component.plugin_id)
        try:
            generation = await plugin.admit() if plugin else None
            # A new version would lack whatever `prepare` left in the old one.
            if generation is None or generation.components.get(component.key) is not component:
                raise self._failure(component, "was reloaded in the middle of a reply")
            return await generation.invoke(component, kwargs, _TIMEOUT)
        except CallFailed as error:
            raise self._failure(component, f"failed: {error.message}") from None

    def _failure(self, component: Component, what: str) -> ExtensionFailed:
        report(self.catalog, component, what)
        return ExtensionFailed(f"The extension {component.full_name} {what}")


class Extensions:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._schemas: dict[Component, dict[str, Any] | None] = {}

    async def offered(self, requester: Requester) -> dict[str, Extension]:
        """By full name, in the order in which they run."""
        components = sorted(self._catalog.of_type("REPLY_EXTENSION"), key=_place)
        self._schemas = {component: await self._schema(component) for component in components}
        return {
            component.full_name: Extension(component, schema)
            for component, schema in self._schemas.items()
            if schema and requester.reaches(component)
        }

    async def select(self, wanted: Any, requester: Requester, call_id: str, target_id: str) -> Selection:
        """`wanted` is the model's choice: parameters by full name."""
        offered = await self.offered(requester) if wanted else {}
        if not isinstance(wanted, dict) or wanted.keys() - offered.keys():
            raise ExtensionFailed(f"`extensions` must be an object with keys among {sorted(offered)}.")
        chosen = []
        for name, (component, schema) in offered.items():
            if (given := wanted.get(name)) is None:
                continue
            parameters = defaults(schema) | given if isinstance(given, dict) else given
            if found := await asyncio.to_thread(problems, schema, parameters):
                raise ExtensionFailed(f"Bad parameters for {name}. {'; '.join(found)}.")
            chosen.append((component, parameters))
        context = requester.context()
        chat = {key: context.get(key, "") for key in ("stream_id", "group_id", "user_id", "platform")}
        about = {
            "reply_id": uuid.uuid4().hex,
            "call_id": call_id,
            "session_id": chat["stream_id"],
            "reply_message_id": target_id,
            "chat": chat | {"session_id": chat["stream_id"], "is_group_chat": bool(chat["group_id"])},
        }
        return Selection(self._catalog, chosen, about)

    async def _schema(self, component: Component) -> dict[str, Any] | None:
        if component in self._schemas:
            return self._schemas[component]
        try:
            return await asyncio.to_thread(_read_schema, component)
        except BadSchema as error:
            what = f"The reply extension {component.name!r} is not offered. Correct its parameters: {error}."
            warn(self._catalog, component, what)
            return None


def _read_schema(component: Component) -> dict[str, Any]:
    declared = component.metadata.get("parameters_schema") or {"type": "object"}
    if not isinstance(declared, dict):
        raise BadSchema("they are not a schema")
    schema = usable_schema({"additionalProperties": False} | declared, allow_refs=False)
    if found := problems(schema, defaults(schema), schema.get("required", ())):
        raise BadSchema(f"a default breaks it: {found[0]}")
    return schema | {"description": str(component.metadata.get("description") or component.name)}


def _place(component: Component) -> tuple[float, str]:
    priority = component.metadata.get("priority")
    return priority if isinstance(priority, int | float) else 0, component.full_name


def _read_pieces(result: Any) -> list[Piece]:
    match result:
        case {"messages": list(messages), **others} if not others and 0 < len(messages) <= MAX_PIECES:
            return [_read_piece(each, f"messages[{index}]") for index, each in enumerate(messages)]
    raise PlugbayError(f"it must be {{}} or {{'messages': [...]}} with 1 to {MAX_PIECES} entries.")


def _read_piece(given: Any, field: str) -> Piece:
    match given:
        case {"segments": list(raw), "quote_previous": bool(quote), **others} if not others:
            segments = read_segments(raw, f"{field}.segments")
            if segments and len(segments) == len(raw):
                return Piece(segments, quote)
    raise PlugbayError(f"`{field}` must have exactly `segments`, a non-empty list, and `quote_previous`.")
