"""A runner, from when it is confined to its last instruction."""

import asyncio
import faulthandler
import os
import socket
import sys
import traceback
from typing import NoReturn

import uvloop

from plugbay_runner.exit import exit_as_asked, exit_now
from plugbay_runner.logs import forward_logging
from plugbay_runner.session import Session
from plugbay_runner.start import Descriptors
from plugbay_runner.wire import STACK_SIGNAL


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
    for name, target in (("stdout", 1), ("stderr", 2)):
        stream = open(target, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.set_inheritable(inherited.wire, False)
    os.set_inheritable(inherited.lifeline, False)
    faulthandler.enable()
    faulthandler.register(STACK_SIGNAL)
    forward_logging()
