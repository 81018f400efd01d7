"""A runner process from its first instruction to its last. Both launchers end up in `run`."""

import asyncio
import atexit
import contextlib
import faulthandler
import gc
import io
import os
import socket
import sys
import traceback
from typing import NamedTuple, NoReturn

import uvloop

from plugbay_runner import system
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
        print(f"The plugin called sys.exit({request.code!r}).", file=sys.stderr)
        code = request.code if isinstance(request.code, int) else int(request.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        _exit(code)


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


def _exit(code: int) -> NoReturn:
    """Keep what a normal exit would save, without waiting for threads the plugin left running."""
    try:
        atexit._run_exitfuncs()
        for candidate in (*gc.get_objects(), sys.stdout, sys.stderr):
            if type(candidate) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with contextlib.suppress(OSError, ValueError):
                    candidate.flush()
    finally:
        os._exit(code)
