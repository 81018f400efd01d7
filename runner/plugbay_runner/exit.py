"""How a runner ends."""

import atexit
import contextlib
import gc
import io
import os
import sys
from typing import NoReturn


def exit_now(code: int) -> NoReturn:
    """Keep what a normal exit would save, without waiting for threads the plugin left running."""
    try:
        atexit._run_exitfuncs()
        for candidate in (*gc.get_objects(), sys.stdout, sys.stderr):
            if type(candidate) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with contextlib.suppress(OSError, ValueError):
                    candidate.flush()
    finally:
        os._exit(code)


def exit_as_asked(request: SystemExit) -> NoReturn:
    print(f"The plugin called sys.exit({request.code!r}).", file=sys.stderr)
    exit_now(request.code if isinstance(request.code, int) else int(request.code is not None))
