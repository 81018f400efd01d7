"""What a request must pass before any route sees it or its body is read."""

import hmac
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from plugbay_host.web.errors import error_response
from plugbay_host.web.responses import Json

API_PREFIX = "/api/v1"
MAX_BODY_BYTES = 16 * 1024 * 1024

# Any other name that reaches us is a web page's own, pointed at loopback (DNS rebinding).
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._refusal(scope["path"], Headers(scope=scope)) or self._app
        await answer(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> Json | None:
        if not _LOOPBACK.fullmatch(headers.get("host", "")):
            return error_response(403, "The Host header must be 127.0.0.1 or localhost.")
        if path.startswith(API_PREFIX) and not self._has_token(headers):
            return error_response(
                401,
                "Send `Authorization: Bearer <token>` with the token in .plugbay/daemon.json.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        # The server holds a body to its declared length, so checking that is enough.
        if "transfer-encoding" in headers:
            return error_response(411, "Send the body with a Content-Length, not in chunks.")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return error_response(413, f"A request body is at most {MAX_BODY_BYTES >> 20} MiB.")
        return None

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(token.encode(), self._token)
