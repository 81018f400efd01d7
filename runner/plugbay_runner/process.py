"""A runner process from its first instruction to its last. Both launchers end up in `run`."""

import asyncio
import faulthandler
import os
import socket
import sys
import traceback
from typing import NamedTuple, NoReturn

import uvloop

from plugbay_runner import system
from plugbay_runner.exit import exit_as_asked, exit_now
from plugbay_runner.logs import forward_logging
from plugbay_runner.session import Session


class Descriptors(NamedTuple):
    """All that a runner inherits."""

    wire: int
    stdout: int
    stderr: int
    lifeline: int


def run(inherited: Descriptors) -> NoReturn:
    code = 1
    try:
        _adopt(inherited)
        loop = uvloop.new_event_loop()
        asyncio.set_event_loop(loop)
        loop.run_until_complete(Session.serve_on(socket.socket(fileno=inherited.wire)))
        code = 0
    except SystemExit as request:
        exit_as_asked(request)
    except BaseException:
        traceback.print_exc()
    finally:
        exit_now(code)


def _adopt(inherited: Descriptors) -> None:
    if os.getsid(0) != os.getpid():
        os.setsid()
    system.die_with_host(inherited.lifeline)
    for name, source, target in (("stdout", inherited.stdout, 1), ("stderr", inherited.stderr, 2)):
        os.dup2(source, target)
        os.close(source)
        stream = open(target, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.set_inheritable(inherited.wire, False)
    os.set_inheritable(inherited.lifeline, False)
    faulthandler.enable()
    forward_logging()
