"""Every failure is answered as `{"error": {"code", "message", "details"}}`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from plugbay_host.errors import PlugbayError, ReloadFailed, UnknownPlugin
from plugbay_host.operations.config_editor import ConfigRefused
from plugbay_host.services.pages import NoSuchPage
from plugbay_host.web.responses import Json
from plugbay_sdk.errors import CallFailed, ErrorCode
from plugbay_sdk.wording import field_problems

_CODES = {
    401: "E_UNAUTHORIZED",
    403: "E_FORBIDDEN",
    404: "E_NOT_FOUND",
    405: ErrorCode.E_METHOD_NOT_ALLOWED,
    409: "E_REFUSED",
    413: ErrorCode.E_TOO_LARGE,
    429: "E_REFUSED",
    500: ErrorCode.E_UNKNOWN,
}
_CALL_STATUSES = {
    ErrorCode.E_UNAVAILABLE: 404,
    ErrorCode.E_TOO_LARGE: 413,
    ErrorCode.E_BAD_PAYLOAD: 422,
    ErrorCode.E_TIMEOUT: 504,
}


@dataclass(frozen=True, slots=True)
class Error:
    code: str
    message: str
    details: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Failure:
    error: Error


def code_of(error: BaseException) -> str:
    if isinstance(error, ConfigRefused):
        return ErrorCode.E_BAD_CONFIG
    return error.code if isinstance(error, CallFailed) else type(error).__name__


def error_response(
    status: int,
    message: str,
    *,
    code: str | None = None,
    details: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Json:
    code = code or _CODES.get(status, ErrorCode.E_BAD_PAYLOAD)
    return Json(Failure(Error(code, message, dict(details or {}))), status, headers)


def install_handlers(app: FastAPI) -> None:
    for kind in (CallFailed, PlugbayError, OSError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)


async def _explain(_request: Request, error: Exception) -> Json:
    match error:
        case CallFailed():
            status = _CALL_STATUSES.get(error.code, 502)
            return error_response(status, error.message, code=error.code, details=error.details)
        case ConfigRefused():
            return error_response(422, str(error), code=code_of(error), details={"fields": error.fields})
        case UnknownPlugin() | NoSuchPage():
            return error_response(404, str(error))
        case ReloadFailed():
            return error_response(409, str(error), code="E_RELOAD_FAILED")
        case PlugbayError() | OSError():
            return error_response(409, str(error))
        case RequestValidationError():
            return error_response(422, field_problems(error))
        case HTTPException():
            return error_response(error.status_code, error.detail, headers=error.headers)
        case _:
            return error_response(500, "Plugbay itself failed. The daemon's log has the traceback.")
