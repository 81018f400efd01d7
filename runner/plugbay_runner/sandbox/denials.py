"""Tells the operator which command would grant what the sandbox has just refused.

Only advice: the kernel does the refusing.
"""

import errno
import logging
import os
import shlex
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from plugbay_runner.sandbox import landlock
from plugbay_runner.sandbox.policy import Policy, is_within

_MAX_REPORTS = 20
_WRITING = os.O_WRONLY | os.O_RDWR
# Whether each event writes. For `open`, its flags say.
_FILE_EVENTS = {"open": False, "os.listdir": False, "os.scandir": False}
_FILE_EVENTS |= {"os.mkdir": True, "os.remove": True, "sqlite3.connect": True}
_NOT_WORTH_REPORTING = ("/proc/", "/sys/", "/dev/")


class Denials:
    def __init__(self, plugin_id: str, policy: Policy) -> None:
        self._command = f"plugbay allow {shlex.quote(plugin_id)}"
        self._network = policy.network
        self._writable = (*policy.write, *policy.unlisted, *policy.devices)
        self._readable = (*self._writable, *policy.read)
        self._browsable = (*self._readable, *policy.browse, *sys.path)
        self._plainly_own = tuple(f"{tree}/" for tree in policy.write)
        self._plainly_readable = tuple(f"{tree}/" for tree in self._readable)
        self._advice: dict[str, str] = {}

    def advice_for(self, error: BaseException) -> str:
        """A sentence to add to an error's message, or nothing."""
        seen: list[BaseException] = []
        cause: BaseException | None = error
        while cause and cause not in seen:
            seen.append(cause)
            if isinstance(cause, PermissionError) and isinstance(cause.filename, str | Path):
                return self._advice.get(os.path.realpath(cause.filename)) or self._about(cause.filename, None)
            is_refused = isinstance(cause, OSError) and cause.errno == errno.EACCES
            if not self._network and (is_refused or isinstance(cause, socket.gaierror)):
                return self._about_network()
            cause = cause.__cause__ or cause.__context__
        return ""

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Plugins often catch the error, so the attempt itself is logged."""
        if event in _FILE_EVENTS and isinstance(arguments[0], str | Path):
            path = str(arguments[0])
            writes = bool(arguments[2] & _WRITING) if event == "open" else _FILE_EVENTS[event]
            if path.startswith(self._plainly_own if writes else self._plainly_readable) and ".." not in path:
                return
            if "__pycache__" in path or path.startswith(_NOT_WORTH_REPORTING):
                return
            with suppress(OSError, ValueError):
                real = os.path.realpath(path)
                is_there = Path(real).exists()
                if (writes or is_there) and not (event == "os.mkdir" and is_there):
                    self._report(real, self._about(real, writes))
        elif event == "socket.__new__" and not self._network and arguments[1] > socket.AF_UNIX:
            self._report("", self._about_network())

    def _report(self, subject: str, advice: str) -> None:
        if advice and self._advice.get(subject) != advice and len(self._advice) < _MAX_REPORTS:
            is_new, self._advice[subject] = subject not in self._advice, advice
            if is_new:
                logging.getLogger("sandbox").warning(advice)

    def _about(self, path: str | Path, writes: bool | None) -> str:
        """`writes` is None if that is not known."""
        real = Path(os.path.realpath(path))
        allowed = self._readable if writes is False else self._writable
        if writes is False and os.path.isdir(real):  # noqa: PTH112
            allowed = self._browsable
        if not landlock.version() or is_within(str(real), allowed):
            return ""
        existing = next(place for place in (real, *real.parents) if os.path.exists(place))  # noqa: PTH110
        doing, option = ("reading", "--read") if writes is False else ("writing", "--write")
        return (
            f"The sandbox denied {doing} {real}. "
            f"To grant it: {self._command} {option} {shlex.quote(str(existing))}"
        )

    def _about_network(self) -> str:
        return f"The plugin's network is off. To turn it on: {self._command} --network"


_current: Denials | None = None


def report_denials(plugin_id: str, policy: Policy) -> None:
    global _current
    _current = Denials(plugin_id, policy)
    sys.addaudithook(_current.audit)


def advice_for(error: BaseException) -> str:
    return _current.advice_for(error) if _current else ""
