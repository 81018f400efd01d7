"""What a plugin's page may ask of the host: its own plugin's things, and no more than the plugin may.

The plugin always comes from the frame. No method takes a plugin's id.
"""

import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Final, Literal

from pydantic import Base64Bytes, BaseModel, Field, ValidationError

from plugbay_host.audit import Actor
from plugbay_host.capabilities.registry import Capabilities
from plugbay_host.errors import PlugbayError
from plugbay_host.operations.config_editor import ConfigRefused, changed_keys
from plugbay_host.operations.service import Operations
from plugbay_host.public_http import fetch_public
from plugbay_host.routing.routes import Asked, Method, Routes
from plugbay_host.routing.tool_results import NO_VALUE
from plugbay_host.routing.tools import Requester, Tool, Tools
from plugbay_host.runtime.allowance import Bucket
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.services import Services
from plugbay_host.services.artifacts import Artifacts
from plugbay_host.services.pages import Pages
from plugbay_sdk.errors import CallFailed
from plugbay_sdk.wording import field_problems

MAX_ARTIFACT_BYTES: Final = 1 << 20
MAX_FETCHED_BYTES: Final = 8 << 20
CALLS_PER_SECOND: Final = 50
CALLS_AT_ONCE: Final = 500

# These are the plugin's own capabilities, with the same checks and quotas.
_CAPABILITIES: Final = ("store.get", "store.set", "store.increment", "store.delete", "store.keys")
_DAY: Final = 86_400


@dataclass(frozen=True, slots=True)
class Frame:
    """A page that someone has open."""

    plugin_id: str
    page: str
    actor: Actor


class _ToolRefused(PlugbayError):
    """By the tool's schema, a hook or an operator."""


class _Params(BaseModel, extra="forbid"):
    pass


class _ToolCall(_Params):
    name: str
    arguments: dict[str, Any] = {}


class _ConfigChange(_Params):
    values: dict[str, Any]


class _ArtifactPath(_Params):
    path: str


class _Exchange(_Params):
    headers: dict[str, str] = {}
    body: Base64Bytes = b""


class _RouteRequest(_Exchange):
    path: str = Field(pattern="^/")
    method: Method = "GET"
    query: dict[str, str] = {}


class _Fetch(_Exchange):
    url: str
    method: Literal[Method, "HEAD"] = "GET"


_Handler = Callable[[Frame, dict[str, Any]], Awaitable[Any]]


class Bridge:
    def __init__(
        self,
        services: Services,
        capabilities: Capabilities,
        tools: Tools,
        operations: Operations,
        routes: Routes,
        pages: Pages,
        artifacts: Artifacts,
    ) -> None:
        self._settings = services.settings
        self._grants = services.records.grants
        self._capabilities = capabilities
        self._tools = tools
        self._operations = operations
        self._routes = routes
        self._pages = pages
        self._artifacts = artifacts
        self._calls: defaultdict[str, Bucket] = defaultdict(partial(Bucket, CALLS_PER_SECOND, CALLS_AT_ONCE))
        self._model_calls: defaultdict[str, deque[float]] = defaultdict(deque)
        self._methods: dict[str, _Handler] = {
            "tools.list": _taking(_Params, self._list_tools),
            "tools.call": _taking(_ToolCall, self._call_tool),
            "route": _taking(_RouteRequest, self._route),
            "config.get": _taking(_Params, self._read_config),
            "config.save": _taking(_ConfigChange, self._save_config),
            "artifacts.list": partial(self._as_the_plugin, "artifacts.list"),
            "artifacts.read": _taking(_ArtifactPath, self._read_artifact),
            "generate": self._generate,
            "fetch": _taking(_Fetch, self._fetch),
            **{name: partial(self._as_the_plugin, name) for name in _CAPABILITIES},
        }

    async def call(self, frame: Frame, method: str, params: dict[str, Any]) -> Any:
        """Raises a PlugbayError, or CallFailed if the plugin's own code failed."""
        self._generation(frame)
        if method not in self._methods:
            raise PlugbayError(f"The bridge has no method {method[:100]!r}. Use: {', '.join(self._methods)}.")
        if not self._calls[frame.plugin_id].take():
            raise PlugbayError(f"A plugin's pages may make {CALLS_PER_SECOND} calls a second. Slow down.")
        return await self._methods[method](frame, params)

    def _generation(self, frame: Frame) -> Generation:
        return self._pages.serving(frame.plugin_id, frame.page)[1]

    @contextmanager
    def _audited(self, frame: Frame, action: str, detail: str) -> Iterator[None]:
        detail = f"by its page {frame.page}: {detail}"
        with self._operations.audit.recording(frame.actor, action, frame.plugin_id, detail) as entry:
            try:
                yield
            except CallFailed, ConfigRefused, _ToolRefused:
                # A plugin's own words may quote the arguments or the config that it was given.
                entry.error = "The call did not succeed."
                raise

    async def _as_the_plugin(self, capability: str, frame: Frame, params: dict[str, Any]) -> Any:
        try:
            return await self._capabilities.serve(self._generation(frame), capability, params)
        except CallFailed as error:
            raise PlugbayError(error.message) from None

    async def _own_tools(self, frame: Frame) -> dict[str, Tool]:
        tools = (await self._tools.all()).values()
        return {t.declared_name: t for t in tools if t.plugin_id == frame.plugin_id and t.policy != "forbid"}

    async def _list_tools(self, frame: Frame, _: _Params) -> list[dict[str, Any]]:
        tools = (await self._own_tools(frame)).items()
        return [{"name": name, "description": t.description, "parameters": t.schema} for name, t in tools]

    async def _call_tool(self, frame: Frame, call: _ToolCall) -> Any:
        tool = (await self._own_tools(frame)).get(call.name)
        if tool is None:
            raise PlugbayError(f"{frame.plugin_id} has no tool {call.name[:100]!r} that its page may call.")
        with self._audited(frame, "call_tool", call.name):
            # Who may see a tool, and in which chats, does not bind its own page.
            result = await self._tools.run_open(tool, call.arguments, Requester(is_operator=True))
            if result.failure:
                raise result.failure
            if result.value is not NO_VALUE:
                return result.value
            if not result.success:
                raise _ToolRefused(result.text)
            return result.text

    async def _route(self, frame: Frame, call: _RouteRequest) -> dict[str, Any]:
        asked = Asked(call.method, call.path, call.query, call.headers, call.body, is_operator=True)
        detail = f"{call.method} {call.path}"
        with nullcontext() if call.method == "GET" else self._audited(frame, "call_route", detail):
            return dict(await self._routes.answer(frame.plugin_id, asked))

    async def _read_config(self, frame: Frame, _: _Params) -> dict[str, Any]:
        return (await self._operations.config.view(frame.plugin_id)).values

    async def _save_config(self, frame: Frame, call: _ConfigChange) -> dict[str, Any]:
        with self._audited(frame, "change_config", ", ".join(changed_keys(call.values))):
            return (await self._operations.config.change(frame.plugin_id, call.values)).values

    async def _read_artifact(self, frame: Frame, call: _ArtifactPath) -> bytes:
        try:
            return await self._artifacts.read(frame.plugin_id, call.path, MAX_ARTIFACT_BYTES)
        except FileNotFoundError:
            raise PlugbayError(f"There is no artifact {call.path!r}.") from None

    async def _generate(self, frame: Frame, params: dict[str, Any]) -> Any:
        self._count_model_call(frame.plugin_id)
        answer = await self._as_the_plugin("llm.generate", frame, params)
        if not answer.get("success"):
            raise PlugbayError(answer.get("error"))
        return answer

    def _count_model_call(self, plugin_id: str) -> None:
        now, made = time.monotonic(), self._model_calls[plugin_id]
        while made and now - made[0] >= _DAY:
            made.popleft()
        for setting, span in (("model_calls_per_day", _DAY), ("model_calls_per_minute", 60)):
            limit = getattr(self._settings.pages, setting)
            if len(made) >= limit and (not limit or now - made[-limit] < span):
                raise PlugbayError(
                    f"The pages of {plugin_id} have reached {setting} = {limit}. "
                    "Try again later, or raise it under [pages] in plugbay.toml."
                )
        made.append(now)

    async def _fetch(self, frame: Frame, call: _Fetch) -> dict[str, Any]:
        if not self._grants.get(frame.plugin_id).network:
            raise PlugbayError(
                f"Its network is off. To turn it on: plugbay allow {frame.plugin_id} --network"
            )
        fetched = await fetch_public(
            call.url,
            method=call.method,
            headers=call.headers,
            body=call.body or None,
            max_bytes=MAX_FETCHED_BYTES,
            also_allow=self._settings.network.allow_private,
            https_only=not self._settings.pages.allow_http,
        )
        return {"status": fetched.status, "headers": fetched.headers, "body": fetched.body}


def _taking[P: _Params](model: type[P], handler: Callable[[Frame, P], Awaitable[Any]]) -> _Handler:
    async def validated(frame: Frame, params: dict[str, Any]) -> Any:
        try:
            call = model.model_validate(params)
        except ValidationError as error:
            raise PlugbayError(f"Bad parameters. {field_problems(error)}") from None
        return await handler(frame, call)

    return validated
