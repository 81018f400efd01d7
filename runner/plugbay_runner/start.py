"""From a launcher's new process to a confined runner. Both launchers end up in `start`.

Standard library only, until the sandbox is in force.
"""

import contextlib
import json
import os
import struct
import sys
from typing import NamedTuple, NoReturn

from plugbay_runner.sandbox import Policy
from plugbay_runner.sandbox.denials import report_denials
from plugbay_runner.sandbox.warden import fork_confined

REPORT = struct.Struct("i")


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


def start(inherited: Descriptors, channel: int) -> NoReturn:
    """`channel` brings the order as a line of JSON, and takes the runner's pid and later its exit code."""

    def report(number: int) -> None:
        with contextlib.suppress(OSError):
            os.write(channel, REPORT.pack(number))

    with open(channel, "rb", closefd=False) as stream:
        plugin_id, fields, packages = json.loads(stream.readline() or os._exit(1))
    policy = Policy(*fields)
    output = inherited.stdout, inherited.stderr
    fork_confined(policy, lifeline=inherited.lifeline, output=output, keep=[inherited.wire], report=report)
    if packages:
        sys.path.insert(0, packages)
    from plugbay_runner.process import run

    report_denials(plugin_id, policy)
    run(inherited)
