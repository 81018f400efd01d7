"""What a request must pass before any route sees it or its body is read."""

import re
from typing import Final

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plugbay_host.web.credentials import Credentials
from plugbay_host.web.errors import error_response
from plugbay_host.web.responses import Json

API_PREFIX: Final = "/api/v1"
MAX_BODY_BYTES: Final = 16 * 1024 * 1024
MAX_PUBLIC_BODY_BYTES: Final = 4096
MAX_PUBLIC_ROUTE_BODY_BYTES: Final = 1024 * 1024

# Any other name that reaches us is a web page's own, pointed at loopback (DNS rebinding).
_LOOPBACK: Final = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
# The console's own files hold no data, and a link from anywhere may open them.
# Those of a plugin's page are asked for by its sandbox, under a secret path.
_PAGES: Final = re.compile(r"/|/console/.*|/pages/.*")
# Some of these may be public. `call_route` refuses a request for another that has no caller.
_PLUGIN_ROUTES: Final = re.compile(rf"{API_PREFIX}/plugins/[^/]+/routes/.*")
_PUBLIC: Final = ("/healthz", f"{API_PREFIX}/login")
# A route that needs other values sets its own.
_SAFE_HEADERS: Final = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Routes find who it let through in `request.state.caller`."""

    def __init__(self, app: ASGIApp, credentials: Credentials) -> None:
        self._app = app
        self._credentials = credentials

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                response_headers = MutableHeaders(scope=message)
                for name, value in _SAFE_HEADERS.items():
                    response_headers.setdefault(name, value)
            await send(message)

        answer = self._refusal(scope, Headers(scope=scope)) or self._app
        await answer(scope, receive, send_safely)

    def _refusal(self, scope: Scope, headers: Headers) -> Json | None:
        path = scope["path"]
        if not _LOOPBACK.fullmatch(headers.get("host", "")):
            return error_response(403, "The Host header must be 127.0.0.1 or localhost.")
        is_page = scope["method"] in ("GET", "HEAD") and _PAGES.fullmatch(path)
        if not is_page and _is_from_another_origin(headers):
            return error_response(403, "Only the console's own pages may call Plugbay from a browser.")
        is_public = is_page or path in _PUBLIC
        limit = MAX_PUBLIC_BODY_BYTES if is_public else MAX_BODY_BYTES
        if not is_public and (refusal := self._identify(scope, headers)):
            if not _PLUGIN_ROUTES.fullmatch(path):
                return refusal
            limit = MAX_PUBLIC_ROUTE_BODY_BYTES
        # The server holds a body to its declared length, so checking that is enough.
        if "transfer-encoding" in headers:
            return error_response(411, "Send the body with a Content-Length, not in chunks.")
        if int(headers.get("content-length", 0)) > limit:
            return error_response(413, f"A request body here is at most {limit:,} bytes.")
        return None

    def _identify(self, scope: Scope, headers: Headers) -> Json | None:
        caller = self._credentials.identify(
            bearer(headers), is_command=headers.get("user-agent") == "plugbay"
        )
        if caller is None:
            return error_response(
                401,
                "Send `Authorization: Bearer <token>` with the token in .plugbay/daemon.json.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        if caller.scope and scope["path"] != f"/{caller.scope}":
            return error_response(403, f"This token opens only /{caller.scope}.")
        scope.setdefault("state", {})["caller"] = caller
        return None


def bearer(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def _is_from_another_origin(headers: Headers) -> bool:
    """Another port of loopback is `same-site`, and a sandboxed frame's origin is `null`."""
    own = f"http://{headers['host']}"
    return headers.get("origin", own) != own or headers.get("sec-fetch-site", "none") not in (
        "none",
        "same-origin",
    )
