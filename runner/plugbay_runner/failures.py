"""Turns an exception in plugin code into an error that shows the author's own lines."""

import errno
import traceback
from pathlib import Path

from plugbay_runner.sandbox.denials import advice_for
from plugbay_sdk.errors import CallFailed, ErrorCode

_RUNNER = str(Path(__file__).parent)
_MAX_TRACEBACK = 32_000


def plugin_failure(error: BaseException, folder: Path, *, importing: bool = False) -> CallFailed:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame for frame in report.stack if not frame.filename.startswith((_RUNNER, "<frozen importlib"))
    ]
    places = [(frame.filename, frame.lineno) for frame in report.stack]
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
        message = error.msg
    if advice := advice_for(error):
        message = f"{message}. {advice}"
    elif importing and isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
        message += (
            ". A version is imported while the one before it still serves, and has its port. "
            "Bind the port in on_load, or else disable the plugin and enable it"
        )
    inside = [
        f"{Path(file).relative_to(folder)}:{line}"
        for file, line in places
        if Path(file).is_relative_to(folder)
    ]
    details = {
        "type": type(error).__name__,
        "where": inside[-1] if inside else "",
        "traceback": "".join(report.format())[-_MAX_TRACEBACK:],
    }
    if isinstance(error, ModuleNotFoundError):
        details["module"] = error.name or ""
    return CallFailed(ErrorCode.E_PLUGIN_ERROR, message or type(error).__name__, details)
