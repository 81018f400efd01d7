"""Lets an editor debug a plugin. debugpy comes from the plugin's environment."""

import os
from functools import cache
from importlib import import_module


@cache
def wait_for_debugger(port: int) -> None:
    """Call it only once the previous generation has ended, since that one has the port."""
    # Otherwise it warns that the standard library's frozen modules cannot be stepped through.
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
    debugpy = import_module("debugpy")
    debugpy.configure(subProcess=False)
    debugpy.listen(("127.0.0.1", port), in_process_debug_adapter=True)
    print(f"Waiting for a debugger to attach to 127.0.0.1:{port}")
    debugpy.wait_for_client()
