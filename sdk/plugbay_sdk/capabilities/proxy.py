"""The plugin's side of a capability: a method made from its declaration."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, cast

from plugbay_sdk.capabilities.base import Binder, Capability, Json

type RpcCallFn = Callable[[str, dict[str, Any], int | None], Awaitable[Any]]
"""Sends (capability name, raw arguments, deadline in ms or None) and gives the raw answer."""

_RAW_DEADLINES = ("rpc_timeout_ms", "_timeout_ms")
_DEADLINES = frozenset(("timeout_ms", *_RAW_DEADLINES))


class Proxy:
    """A group of capabilities, such as `ctx.send`."""

    def __init__(self, rpc_call: RpcCallFn) -> None:
        self._rpc_call = rpc_call


class Unwraps[Result](Protocol):
    def unwrap(self, answer: Any, args: Json) -> Result: ...


class Method[**P, Result](Protocol):
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, Result]: ...


def take_deadline(args: Json, timeout_ms: Any) -> int | None:
    """Remove the raw deadline arguments and return the deadline that applies, in milliseconds."""
    for name in _RAW_DEADLINES:
        raw = args.pop(name, None)
        if timeout_ms is None:
            timeout_ms = raw
    if timeout_ms is None:
        return None
    if int(timeout_ms) <= 0:
        raise ValueError(f"timeout_ms must be positive, not {timeout_ms!r}. Leave it out for the default.")
    return int(timeout_ms)


def method[**P, Result](declaration: Callable[P, Unwraps[Result]], **presets: Any) -> Method[P, Result]:
    """The proxy method whose parameters are the capability's fields.

    `presets` are defaults of the method that differ from those of the raw call.
    """
    capability = cast(type[Capability[Any]], declaration)
    name, prepare, unwrap = capability.capability_name, capability.prepare, capability.unwrap
    bind = Binder(f"{name}()", capability.arguments).bind

    async def call(self: Proxy, /, *args: Any, **kwargs: Any) -> Any:
        raw = presets | bind(args, kwargs) if presets else bind(args, kwargs)
        prepare(raw)
        deadline = None if _DEADLINES.isdisjoint(raw) else take_deadline(raw, raw.pop("timeout_ms", None))
        return unwrap(await self._rpc_call(name, raw, deadline), raw)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = capability.__doc__
    vars(call)["__signature__"] = _signature(capability, presets)
    return cast(Method[P, Result], call)


def _signature(capability: type[Capability[Any]], presets: Json) -> inspect.Signature:
    Parameter = inspect.Parameter
    parameters = [
        Parameter(
            each.parameter,
            Parameter.KEYWORD_ONLY if each.keyword_only else Parameter.POSITIONAL_OR_KEYWORD,
            default=presets.get(each.name, each.default),
            annotation=each.annotation,
        )
        for each in capability.arguments.values()
    ]
    parameters += [Parameter("self", Parameter.POSITIONAL_ONLY), Parameter("kwargs", Parameter.VAR_KEYWORD)]
    return inspect.Signature(sorted(parameters, key=lambda each: each.kind))
