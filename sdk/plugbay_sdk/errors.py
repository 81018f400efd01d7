"""The one exception that crosses the wire."""

from enum import StrEnum
from typing import Any


class ErrorCode(StrEnum):
    """Why a call failed. The code survives the wire; plugins match on its text."""

    E_UNKNOWN = "E_UNKNOWN"
    E_TIMEOUT = "E_TIMEOUT"
    E_BAD_PAYLOAD = "E_BAD_PAYLOAD"
    E_TOO_LARGE = "E_TOO_LARGE"
    E_METHOD_NOT_ALLOWED = "E_METHOD_NOT_ALLOWED"
    E_CAPABILITY_DENIED = "E_CAPABILITY_DENIED"
    E_CAPABILITY_FAILED = "E_CAPABILITY_FAILED"
    E_PROTOCOL_MISMATCH = "E_PROTOCOL_MISMATCH"
    # The plugin's own code raised. `details` holds `type`, `traceback` and `where`.
    E_PLUGIN_ERROR = "E_PLUGIN_ERROR"
    E_BAD_CONFIG = "E_BAD_CONFIG"
    # No such plugin or component, or it is not running. The call never started.
    E_UNAVAILABLE = "E_UNAVAILABLE"
    # The other process went away with the call in flight, so its outcome is unknown.
    E_DISCONNECTED = "E_DISCONNECTED"


class CallFailed(Exception):
    """A call to a plugin, or from a plugin to the host, gave no result."""

    def __init__(self, code: ErrorCode, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(code, message, details)
        self.code = code
        self.message = message
        self.details = details or {}

    def __str__(self) -> str:
        return f"[{self.code}] {self.message}"
