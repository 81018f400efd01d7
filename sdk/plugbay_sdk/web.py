"""A plugin's own HTTP routes, and its pages in the console."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from plugbay_sdk.components import Decorator, declare
from plugbay_sdk.enums import ComponentType
from plugbay_sdk.types import ComponentInfo

__all__ = ["HttpError", "Page", "Request", "Response", "Route"]


@dataclass(frozen=True, slots=True)
class Request:
    """What a route's handler gets as `request`. It holds no credentials and no cookies."""

    method: str
    # Below the plugin's `/routes`, decoded.
    path: str
    # What the path's `{names}` matched.
    params: dict[str, str] = field(default_factory=dict)
    # Of a name that is given twice, the last value.
    query: dict[str, str] = field(default_factory=dict)
    # By lower-case name.
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    # False only on a public route.
    is_operator: bool = False

    def json(self) -> Any:
        """The body's value. One that is not JSON is answered with 400."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError) as error:
            raise HttpError(400, f"The body is not JSON: {error}.") from None


@dataclass(frozen=True, slots=True)
class Response:
    """Text is sent as plain text, bytes as they are, None as no body, and anything else as JSON."""

    body: Any = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    def on_the_wire(self) -> dict[str, Any]:
        match self.body:
            case None:
                body, kind = b"", "text/plain"
            case str():
                body, kind = self.body.encode(errors="replace"), "text/plain; charset=utf-8"
            case bytes() | bytearray():
                body, kind = bytes(self.body), "application/octet-stream"
            case _:
                body, kind = to_json(self.body, bytes_mode="base64", inf_nan_mode="null"), "application/json"
        headers = {"content-type": kind} | {name.lower(): str(text) for name, text in self.headers.items()}
        return {"status": int(self.status), "headers": headers, "body": body}


class HttpError(Exception):
    """Raise it in a route's handler to answer `{"error": {"message": ...}}` with that status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.response = Response({"error": {"message": message}}, status)


class _RouteInfo(ComponentInfo):
    type: ComponentType = ComponentType.ROUTE
    path: str
    methods: list[str]
    public: bool


class _PageInfo(ComponentInfo):
    type: ComponentType = ComponentType.PAGE
    title: str | dict[str, str]
    entry: str
    icon: str
    pinned: bool


def Route(
    path: str,
    methods: str | Sequence[str] = "GET",
    *,
    public: bool = False,
    name: str = "",
    description: str = "",
    **metadata: Any,
) -> Decorator:
    """Answers HTTP under `/api/v1/plugins/<id>/routes`: for the operator, or for anyone if `public`."""
    if not isinstance(path, str):
        raise TypeError('@Route needs a path in parentheses, as in @Route("/status").')
    listed = [method.upper() for method in ([methods] if isinstance(methods, str) else methods)]
    return declare(
        _RouteInfo, metadata, name=name, description=description, path=path, methods=listed, public=public
    )


class Page:
    """A file of the plugin's `pages` folder that the console shows. Assign it in the class's body.

    `title` may differ by language: `{"en": "Notes", "zh": "笔记"}`. `icon` is an emoji, or an SVG or
    PNG file in that folder.
    """

    def __init__(
        self,
        title: str | Mapping[str, str],
        entry: str = "index.html",
        *,
        icon: str = "",
        pinned: bool = False,
        description: str = "",
        **metadata: Any,
    ) -> None:
        fields = {"title": title, "entry": entry, "icon": icon, "pinned": pinned}
        marked: Any = self
        declare(_PageInfo, metadata, name="", description=description, **fields)(marked)
