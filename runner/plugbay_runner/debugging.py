"""Lets an editor debug a plugin. debugpy comes from the plugin's environment."""

import os
from collections.abc import Awaitable, Callable
from functools import cache
from importlib import import_module


def debugged(start: Callable[[], Awaitable[bool]], port: int) -> Callable[[], Awaitable[bool]]:
    """Not at import: until `start`, the previous generation has the port."""

    def start_attached() -> Awaitable[bool]:
        _wait_for_debugger(port)
        return start()

    return start_attached


@cache
def _wait_for_debugger(port: int) -> None:
    # Otherwise it warns that the standard library's frozen modules cannot be stepped through.
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
    os.environ["PYDEVD_RESOLVE_SYMLINKS"] = "1"  # `plugbay dev` reaches the folder through a link.
    debugpy = import_module("debugpy")
    debugpy.configure(subProcess=False)
    debugpy.listen(("127.0.0.1", port), in_process_debug_adapter=True)
    print(f"Waiting for a debugger to attach to 127.0.0.1:{port}")
    debugpy.wait_for_client()
