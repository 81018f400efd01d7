"""Lists and runs tools on someone's behalf: the one place where rights, schemas and tool hooks apply."""

import asyncio
import hashlib
import re
import time
import uuid
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, Final, get_args

from plugbay_host.errors import PlugbayError
from plugbay_host.routing.catalog import Catalog
from plugbay_host.routing.confirmations import Confirmation, Confirmations
from plugbay_host.routing.handlers import warn
from plugbay_host.routing.hooks import Hooks, same_types
from plugbay_host.routing.schemas import problems
from plugbay_host.routing.tool_results import NO_VALUE, ToolResult, read_result
from plugbay_host.routing.tool_schemas import Reading, read_schemas, schema_warnings
from plugbay_host.runtime.components import Component
from plugbay_host.runtime.trace import host_step
from plugbay_host.settings import Settings
from plugbay_host.settings.agent import Policy, Visibility
from plugbay_host.store.chats import ChatRecord
from plugbay_sdk.errors import CallFailed
from plugbay_sdk.signatures import TOOL_CONTEXT
from plugbay_sdk.tool_parameters import build_tool_detailed_description
from plugbay_sdk.wording import suggest
lazy from plugbay_host.runtime.generation import Generation

# Stands for the plugin id of built-in tools, in `plugbay.toml` too.
HOST_ID: Final = "plugbay"
# The agent's own steps.
RESERVED: Final = frozenset(("reply", "wait", "tool_search"))
MAX_NAME: Final = 64
MAX_DESCRIPTION: Final = 4000

_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True, slots=True)
class Requester:
    """On whose behalf a tool is listed or run. An outside agent has no chat."""

    chat: ChatRecord | None = None
    user_id: str | None = None
    is_operator: bool = False

    def context(self) -> dict[str, str]:
        known = {"user_id": self.user_id}
        if chat := self.chat:
            known |= {"stream_id": chat.id, "chat_id": chat.id, "group_id": chat.group_id}
            known["platform"] = chat.platform
        return {key: value for key, value in known.items() if value}

    def reaches(self, component: Component) -> bool:
        """Whether a component's platforms and scopes include this chat."""
        platforms = component.metadata.get("platforms")
        if self.chat is None:
            return not platforms and not component.scoped
        if platforms and self.chat.platform not in (
            platforms if isinstance(platforms, list) else [platforms]
        ):
            return False
        return component.allows(self.chat.id, self.chat.platform, self.chat.group_id)


BuiltIn = Callable[[dict[str, Any], Requester], Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class Tool:
    # What a model calls it: unique, and of the characters that every API takes.
    name: str
    plugin_id: str
    declared_name: str
    description: str
    schema: dict[str, Any]
    source: Component | BuiltIn
    visibility: str = "visible"
    policy: Policy = "allow"
    operator_only: bool = False
    # Whether a built-in tool is of any use at present.
    usable: Callable[[Requester], bool] = field(default=lambda _: True, repr=False)

    @property
    def definition(self) -> dict[str, Any]:
        return function_definition(self.name, self.description, self.schema)

    def is_open_to(self, requester: Requester) -> bool:
        if self.policy == "forbid" or self.visibility == "hidden":
            return False
        if self.operator_only and not requester.is_operator:
            return False
        return (
            requester.reaches(self.source) if isinstance(self.source, Component) else self.usable(requester)
        )


def function_definition(name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


class Tools:
    def __init__(self, catalog: Catalog, hooks: Hooks, settings: Settings) -> None:
        self.confirmations = Confirmations(settings.tools.confirm_timeout)
        self._catalog = catalog
        self._hooks = hooks
        self._settings = settings
        self._built_in: dict[str, Tool] = {}
        self._indexed: list[Component] | None = None
        self._by_name: dict[str, Tool] = {}
        self._schemas: dict[Component, Reading] = {}
        catalog.slow_checks.append(self._check)

    def add(
        self,
        name: str,
        description: str,
        schema: dict[str, Any],
        run: BuiltIn,
        *,
        usable: Callable[[Requester], bool] = lambda _: True,
    ) -> None:
        """Add or replace a built-in tool. `run` returns as a plugin's tool does, or raises PlugbayError."""
        self._built_in[name] = Tool(name, HOST_ID, name, description, schema, run, usable=usable)
        self._indexed = None

    async def all(self) -> dict[str, Tool]:
        """By the name that a model uses, whoever may use them."""
        while (components := self._catalog.of_type("TOOL")) is not self._indexed:
            known = self._schemas
            self._schemas = await asyncio.to_thread(read_schemas, components, known) if components else {}
            if components is self._catalog.of_type("TOOL"):
                self._by_name, self._indexed = self._index(components), components
        return self._by_name

    async def offered(self, requester: Requester) -> list[Tool]:
        """The visible and the deferred ones that this requester may call."""
        return [tool for tool in (await self.all()).values() if tool.is_open_to(requester)]

    async def run(
        self, name: str, arguments: Any, requester: Requester, *, call_id: str = "", reasoning: str = ""
    ) -> ToolResult:
        """Never raises for the tool's or the caller's fault: the result explains it."""
        tool = (await self.all()).get(name)
        # A tool that is closed to them looks like none at all.
        if tool is None or not tool.is_open_to(requester):
            return ToolResult(False, f"There is no tool {name[:MAX_NAME]!r} that you may use here.")
        return await self.run_open(tool, arguments, requester, call_id=call_id, reasoning=reasoning)

    async def run_open(
        self, tool: Tool, arguments: Any, requester: Requester, *, call_id: str = "", reasoning: str = ""
    ) -> ToolResult:
        """As `run`, for a caller that has itself decided that the tool is open to the requester."""
        about = {
            "session_id": requester.chat.id if requester.chat else "",
            "plugin_id": tool.plugin_id,
            "tool_name": tool.declared_name,
            "call_id": call_id or uuid.uuid4().hex,
            "user_id": requester.user_id or "",
            "platform": requester.chat.platform if requester.chat else "",
            "is_operator": requester.is_operator,
            "abort_message": "",
        }
        try:
            arguments = await self._admit(tool, arguments, requester, about)
        except _Refused as refusal:
            return ToolResult(False, str(refusal))
        began = time.monotonic()
        result = await self._invoke(tool, arguments, requester, reasoning)
        outcome = {"success": result.success, "content": result.text, "arguments": arguments}
        outcome["duration_ms"] = round((time.monotonic() - began) * 1000)
        fired = await self._hooks.fire("tool.call.after", about | outcome, requester.chat, same_types)
        if fired.aborted:
            return ToolResult(False, fired.kwargs["abort_message"] or "A plugin withheld the tool's result.")
        if (fired.kwargs["success"], fired.kwargs["content"]) != (result.success, result.text):
            result = replace(result, value=NO_VALUE, failure=None)
        if fired.kwargs["content"] != result.text:  # The items would give away what was edited out.
            result = replace(result, text=fired.kwargs["content"], items=[])
        return replace(result, success=fired.kwargs["success"])

    async def _admit(
        self, tool: Tool, given: Any, requester: Requester, about: dict[str, Any]
    ) -> dict[str, Any]:
        """The arguments with which the tool may run. An operator confirms what hooks have made of them."""
        arguments = await _validated(tool, given, requester)
        payload = about | {"arguments": arguments}
        fired = await self._hooks.fire("tool.call.before", payload, requester.chat, same_types)
        if fired.aborted:
            raise _Refused(fired.kwargs["abort_message"] or "A plugin blocked this call.")
        if fired.kwargs["arguments"] != arguments:
            arguments = await _validated(tool, fired.kwargs["arguments"], requester)
        if tool.policy == "ask":
            chat_id = about["session_id"] or None
            asked = Confirmation(tool.plugin_id, tool.declared_name, arguments, chat_id, requester.user_id)
            if refusal := await self.confirmations.ask(asked):
                raise _Refused(refusal)
        return arguments

    async def _invoke(
        self, tool: Tool, arguments: dict[str, Any], requester: Requester, reasoning: str
    ) -> ToolResult:
        try:
            if not isinstance(component := tool.source, Component):
                with host_step("TOOL", tool.name):
                    return read_result(await component(arguments, requester))
            context = requester.context()
            kwargs = context | arguments
            if component.metadata.get("legacy_action"):
                kwargs |= {key: context[key] for key in ("stream_id", "chat_id") if key in context}
                kwargs |= {"reasoning": reasoning, "action_data": arguments}
            plugin = self._catalog.plugins.get(tool.plugin_id)
            if plugin is None:
                raise PlugbayError("Its plugin has been removed.")
            timeout = self._settings.runtime.call_timeout
            value = await plugin.invoke("TOOL", component.name, kwargs, timeout)
            return replace(read_result(value), value=value)
        except CallFailed as error:
            return ToolResult(False, f"The tool failed: {error.message}", failure=error)
        except PlugbayError as error:
            return ToolResult(False, f"The tool failed: {error}")

    def _index(self, components: list[Component]) -> dict[str, Tool]:
        tools = {name: self._under_rules(tool) for name, tool in self._built_in.items()}
        taken = tools.keys() | RESERVED
        for component in components:
            schema = self._schemas[component]
            if isinstance(schema, str):
                warn(self._catalog, component, schema)
                continue
            taken.add(name := _free_name(component, taken))
            if name != component.name:
                what = (
                    f"Models see the tool {component.name!r} as {name!r}: its name is taken or not allowed."
                )
                warn(self._catalog, component, what)
            tools[name] = self._under_rules(_describe(name, component, schema))
        return tools

    def _under_rules(self, tool: Tool) -> Tool:
        rules = self._settings.for_plugin(tool.plugin_id).tools
        tool = replace(tool, policy=self._settings.tools.policy)
        for key in ("*", tool.declared_name):
            if key in rules:
                tool = replace(tool, **rules[key].model_dump(exclude_none=True))
        return tool

    async def _check(self, candidate: Generation) -> None:
        tools = [component for component in candidate.components.values() if component.type == "TOOL"]
        for warning in await asyncio.to_thread(schema_warnings, tools) if tools else ():
            candidate.warn(warning)
        names = [tool.name for tool in tools]
        for name in self._settings.for_plugin(candidate.plugin_id).tools.keys() - {"*", *names}:
            candidate.warn(f"plugbay.toml has a rule for {name!r}, which is no tool. {suggest(name, names)}")


class _Refused(Exception):
    """The argument is for the model to read."""


async def _validated(tool: Tool, given: Any, requester: Requester) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise _Refused(f"The arguments of {tool.name} must be one JSON object. Call it again.")
    declared, required = tool.schema.get("properties", {}), tool.schema.get("required", ())
    context = requester.context()

    def counts(key: str, value: Any) -> bool:
        if key in TOOL_CONTEXT and (key not in declared or (key in context and not value)):
            return False
        # Models write null for an optional argument that they leave out.
        return value is not None or key in required

    arguments = {key: value for key, value in given.items() if counts(key, value)}
    if found := await asyncio.to_thread(problems, tool.schema, arguments, context):
        raise _Refused(f"Bad arguments for {tool.name}. {'; '.join(found)}. Correct them and call it again.")
    return arguments


def _free_name(component: Component, taken: Collection[str]) -> str:
    name = component.name
    if name not in taken and len(name) <= MAX_NAME and not _NOT_IN_NAME.search(name):
        return name
    qualified = _NOT_IN_NAME.sub("_", f"plugin_{component.plugin_id}_{name}")
    if name.isascii() and qualified not in taken and len(qualified) <= MAX_NAME:
        return qualified
    digest = hashlib.blake2b(repr((component.plugin_id, name)).encode(), digest_size=4).hexdigest()
    return f"{qualified[: MAX_NAME - len(digest) - 1]}_{digest}"


def _describe(name: str, component: Component, schema: dict[str, Any]) -> Tool:
    metadata = component.metadata
    brief = str(metadata.get("brief_description") or metadata.get("description") or component.name)
    # The generated lines about parameters would only repeat the schema.
    generated = build_tool_detailed_description(schema)
    details = str(metadata.get("detailed_description") or "").removeprefix(generated).strip()
    description = brief if details in brief else f"{brief}\n{details}"
    if not component.name.isascii():
        description = f"{component.name}: {description}"
    visibility = str(metadata.get("visibility")).strip().lower()
    if visibility not in get_args(Visibility):
        visibility = "visible" if metadata.get("core_tool") else "deferred"
    return Tool(
        name,
        component.plugin_id,
        component.name,
        description[:MAX_DESCRIPTION],
        schema,
        component,
        visibility,
        operator_only=str(metadata.get("permission")).strip().lower() == "operator",
    )
