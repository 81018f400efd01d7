"""How each handler is called. That is worked out from its signature once, not on every call."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from plugbay_runner.routes import route_arguments
from plugbay_sdk.collection import is_typed_tool
from plugbay_sdk.signatures import keywords, tool_arguments

type Arguments = dict[str, Any]


class Handler(NamedTuple):
    function: Callable[..., Any]
    is_async: bool
    # Makes the function's keywords from the host's. None if it takes them as they come.
    adapt: Callable[[Arguments], Arguments] | None = None

    @classmethod
    def plain(cls, function: Callable[..., Any]) -> Handler:
        return cls(function, inspect.iscoroutinefunction(function))

    @classmethod
    def of(cls, kind: str, name: str, function: Callable[..., Any]) -> Handler:
        handler = cls.plain(function)
        if kind == "ROUTE":
            return handler._replace(adapt=partial(route_arguments, keywords(function)))
        named, takes_any = keywords(function)
        # An API's keywords are all its caller's own, so one that is not taken is a mistake to report.
        if takes_any or kind == "API":
            return handler
        if kind == "TOOL" and is_typed_tool(function):
            return handler._replace(adapt=partial(tool_arguments(function).validate, name))
        return handler._replace(adapt=lambda given: {key: given[key] for key in named if key in given})
