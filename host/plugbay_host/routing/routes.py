"""Plugins' own HTTP routes: which handler a request reaches, what it may see, and what it may answer."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Final, Literal
from weakref import WeakKeyDictionary

from pydantic import BaseModel, Field, StrictBool, StrictBytes, ValidationError

from plugbay_host.errors import PlugbayError
from plugbay_host.routing.catalog import Catalog
from plugbay_host.runtime.allowance import Bucket
from plugbay_host.runtime.components import BadDeclaration, Component
from plugbay_host.runtime.generation import Generation
from plugbay_sdk.errors import CallFailed, ErrorCode
from plugbay_sdk.wording import field_problem, field_problems

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

MAX_RESPONSE_BYTES: Final = 16 << 20
PUBLIC_RATE: Final = 100

_WITHHELD: Final = frozenset({"authorization", "cookie", "proxy-authorization", "referer"})
# The answer comes from the console's origin, where nearly any other header would have power.
_PASSED_ON: Final = frozenset(
    {"content-disposition", "content-language", "content-type", "etag", "last-modified", "retry-after"}
)
_HEADER_VALUE: Final = re.compile(r"[ -~]{0,1024}")
_SCRIPT_TYPE: Final = re.compile(r"script|css|wasm", re.IGNORECASE)
_PARAMETER: Final = re.compile(r"\{([A-Za-z_]\w*)(:path)?\}")


class Unrouted(PlugbayError):
    """No handler ran. `status` is the HTTP status that says why."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


@dataclass(frozen=True, slots=True)
class Asked:
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes
    is_operator: bool


class Answer(BaseModel):
    status: Annotated[int, Field(ge=200, le=599)]
    headers: dict[str, str]
    body: Annotated[StrictBytes, Field(max_length=MAX_RESPONSE_BYTES)]


class _Declared(BaseModel):
    path: str = Field(pattern="^/", max_length=500)
    methods: list[Method] = Field(default=["GET"], min_length=1)
    public: StrictBool = False


class _Route:
    def __init__(self, component: Component) -> None:
        self.component = component
        try:
            declared = _Declared.model_validate(component.metadata)
        except ValidationError as error:
            raise BadDeclaration(f"route {component.name!r}: {field_problems(error)}") from None
        self.methods, self.public = declared.methods, declared.public
        self.label = f"{', '.join(self.methods)} {declared.path}"
        segments = declared.path.split("/")[1:]
        found = [_PARAMETER.fullmatch(segment) for segment in segments]
        self._names = [each[1] if each else None for each in found]
        # What it matches, whatever the parameters are called. In this order the more exact sorts first.
        self.shape = tuple(
            (2 if each[2] else 1, "") if each else (0, segment)
            for each, segment in zip(found, segments, strict=True)
        )
        misplaced = any(kind == 2 for kind, _ in self.shape[:-1])
        if misplaced or "request" in self._names or any(set("{}?") & set(text) for _, text in self.shape):
            raise BadDeclaration(
                f"route {component.name!r}: {declared.path!r} is no route's path. Each segment is plain text "
                "or a `{name}` other than `request`, and the last may be `{name:path}`"
            )

    def match(self, path: str) -> dict[str, str] | None:
        """The path's parameters, if it fits."""
        takes_rest = self.shape[-1][0] == 2
        segments = path.split("/", len(self.shape) if takes_rest else -1)[1:]
        if len(segments) != len(self.shape):
            return None
        params = {}
        for segment, name, (_, text) in zip(segments, self._names, self.shape, strict=True):
            if name and segment:
                params[name] = segment
            elif name or segment != text:
                return None
        return params


class _Table:
    """One generation's routes, the most exact first."""

    def __init__(self, generation: Generation) -> None:
        declared = (each for each in generation.components.values() if each.type == "ROUTE")
        self.routes = sorted(map(_Route, declared), key=lambda route: route.shape)
        self.public_calls = Bucket(PUBLIC_RATE, PUBLIC_RATE)
        taken: dict[object, _Route] = {}
        for route in self.routes:
            for method in route.methods:
                if (first := taken.setdefault((method, route.shape), route)) is not route:
                    raise BadDeclaration(
                        f"the routes {first.component.name!r} and {route.component.name!r} both answer "
                        f"{route.label}. Change the path or the methods of one"
                    )

    def find(self, method: str, path: str, *, is_operator: bool) -> tuple[_Route, dict[str, str]]:
        # So that no handler has to guard a `{name:path}` against climbing.
        routes = () if ".." in path.split("/") else self.routes
        fits = [(each, params) for each in routes if (params := each.match(path)) is not None]
        fits = [fit for fit in fits if fit[0].component.enabled]
        chosen = next((fit for fit in fits if method in fit[0].methods), None)
        if not (is_operator or (chosen and chosen[0].public)):
            raise _needs_login()
        if chosen:
            return chosen
        if allowed := ", ".join(sorted({each for route, _ in fits for each in route.methods})):
            raise Unrouted(405, f"This route takes {allowed}.", {"Allow": allowed})
        raise Unrouted(404, f"The plugin has no enabled route {path[:200]!r}.")


class Routes:
    def __init__(self, catalog: Catalog, timeout: float) -> None:
        self._plugins = catalog.plugins
        self._timeout = timeout
        self._tables: WeakKeyDictionary[Generation, _Table] = WeakKeyDictionary()
        catalog.checks.append(self._check)

    async def answer(self, plugin_id: str, asked: Asked) -> Answer:
        """Raises Unrouted or CallFailed. A stranger learns nothing from either but that it failed."""
        try:
            plugin = self._plugins.get(plugin_id)
            if plugin is None:
                raise CallFailed(ErrorCode.E_UNAVAILABLE, f"There is no plugin {plugin_id[:200]!r}.")
            generation = await plugin.admit()
        except CallFailed as error:
            raise error if asked.is_operator else _needs_login() from None
        # The generation that runs the call also says whether it is public, so a swap cannot come between.
        table = self._tables[generation]
        method = "GET" if asked.method == "HEAD" else asked.method
        route, params = table.find(method, asked.path, is_operator=asked.is_operator)
        if not (asked.is_operator or table.public_calls.take()):
            raise Unrouted(429, f"Public routes take {PUBLIC_RATE} requests a second.", {"Retry-After": "1"})
        request = {
            "method": method,
            "path": asked.path,
            "params": params,
            "query": dict(asked.query),
            "headers": {k.lower(): v for k, v in asked.headers.items() if k.lower() not in _WITHHELD},
            "body": asked.body,
            "is_operator": asked.is_operator,
        }
        try:
            value = await generation.invoke(route.component, request, self._timeout)
            return _made_safe(value, route.component.name, generation)
        except CallFailed as error:
            raise error if asked.is_operator else CallFailed(error.code, "The route failed.") from None

    def _check(self, candidate: Generation) -> None:
        self._tables[candidate] = table = _Table(candidate)
        for route in table.routes:
            route.component.metadata["route"] = route.label + " (public)" * route.public
            if route.public:
                candidate.warn(f"Its route {route.label} is public: it answers without a login.")


def _needs_login() -> Unrouted:
    return Unrouted(401, "Send `Authorization: Bearer <token>`.", {"WWW-Authenticate": "Bearer"})


def _made_safe(value: Any, name: str, generation: Generation) -> Answer:
    def refusal(why: str) -> CallFailed:
        generation.log("error", message := f"The answer of the route {name!r} was not sent: {why}.")
        return CallFailed(ErrorCode.E_PLUGIN_ERROR, message)

    try:
        answer = Answer.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise refusal(field_problem(first["loc"][:1], first["msg"])) from None
    if 300 <= answer.status < 400 and answer.status != 304:
        raise refusal("a route cannot redirect, because the client would take the operator's token along")
    headers = {key.lower(): text.strip(" ") for key, text in answer.headers.items()}
    if dropped := headers.keys() - _PASSED_ON:
        generation.warn(
            f"The route {name!r} set the header {min(dropped)[:50]!r}, which was dropped. "
            f"A route may set {', '.join(sorted(_PASSED_ON))}."
        )
    answer.headers = {key: headers[key] for key in headers.keys() & _PASSED_ON}
    for key, text in answer.headers.items():
        if not _HEADER_VALUE.fullmatch(text):
            raise refusal(f"the header {key} must be at most 1024 characters of printable ASCII")
    # The console's own pages may load code from their origin, so nothing here may pass for code.
    if _SCRIPT_TYPE.search(answer.headers.setdefault("content-type", "application/octet-stream")):
        answer.headers["content-type"] = "text/plain; charset=utf-8"
    if answer.status in (204, 304):
        answer.body = b""
    return answer
