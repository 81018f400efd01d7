"""From a launcher's new process to a confined runner. Both launchers end up in `start`.

Standard library only, until the sandbox is in force.
"""

import json
import os
import signal
import socket
import sys
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from plugbay_runner.sandbox import Policy
from plugbay_runner.sandbox.denials import report_denials
from plugbay_runner.sandbox.warden import enter_sandbox

_CANNOT_RUN = 127


class Descriptors(NamedTuple):
    """All that a runner inherits."""

    wire: int
    stdout: int
    stderr: int
    lifeline: int


class Order(NamedTuple):
    """What a launcher is to start."""

    plugin_id: str
    policy: Policy
    # An environment with its own version of a library that the runner imports.
    packages: str | None = None
    # A program to become instead. The wire is its standard input, and if it is `on_stdio`, its output too.
    command: Sequence[str] = ()
    on_stdio: bool = False


def start(warden: socket.socket, inherited: Descriptors, channel: int) -> NoReturn:
    """`channel` brings the order as a line of JSON, and takes the runner's pid and later its exit code."""
    with open(channel, "rb", closefd=False) as stream:
        plugin_id, fields, packages, command, on_stdio = json.loads(stream.readline() or os._exit(1))
    policy = Policy(*fields)
    output, keep = (inherited.stdout, inherited.stderr), [inherited.wire]
    enter_sandbox(warden, policy, lifeline=inherited.lifeline, output=output, keep=keep, report_to=[channel])
    if command:
        _become(command, inherited, on_stdio)
    if packages:
        sys.path.insert(0, packages)
    from plugbay_runner.process import run

    report_denials(plugin_id, policy)
    run(inherited)


def _become(command: Sequence[str], inherited: Descriptors, on_stdio: bool) -> NoReturn:
    try:
        for target in (0, 1) if on_stdio else (0,):
            os.dup2(inherited.wire, target)
        os.close(inherited.wire)
        os.set_inheritable(inherited.lifeline, True)
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # By Python, which a program would inherit.
            signal.signal(ignored, signal.SIG_DFL)
        os.execvp(command[0], list(command))
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        fix = "Install it where the sandbox can read it, or correct the command in the manifest."
        os.write(2, f"{command[0]!r} cannot be run: {why}. {fix}\n".encode(errors="replace"))
    finally:
        os._exit(_CANNOT_RUN)
