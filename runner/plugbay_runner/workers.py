"""Lets `multiprocessing` start workers in a new interpreter, as `spawn` and `forkserver` do.

Such a worker first runs its parent's main file. This is that file, and it imports the plugin.
"""

import json
import os
import sys
from pathlib import Path

_VARIABLE = "PLUGBAY_WORKERS"
# A socket's path holds 107 bytes, and `multiprocessing` adds this much to the temporary folder's.
_MAX_TEMP_BYTES = 107 - len("/pymp-12345678/sock-123456789abc")


def prepare_workers(plugin_id: str, folder: Path, packages: str | None) -> None:
    """Call it while `sys.path` is still the host's."""
    ours = [str(Path(sys.modules[name].__path__[0]).parent) for name in ("plugbay_runner", "plugbay_sdk")]
    os.environ[_VARIABLE] = json.dumps([plugin_id, str(folder), packages, [*ours, *sys.path]])
    main = sys.modules["__main__"]
    main.__spec__, main.__file__ = None, __file__


def keep_socket_paths_short(temp_dir: str) -> None:
    """Only `multiprocessing` gets the folder's short name: plugins hand their own paths to other programs."""
    if len(os.fsencode(temp_dir)) > _MAX_TEMP_BYTES:
        from multiprocessing import current_process, util

        short = f"/proc/{os.getpid()}/fd/{os.open(temp_dir, os.O_PATH)}"
        current_process()._config["tempdir"] = short  # type: ignore[attr-defined]
        # To choose a start method it would try /tmp, and the operator would be advised to grant that.
        util._get_base_temp_dir = lambda _: short  # type: ignore[attr-defined]


def _import_the_plugin() -> None:
    plugin_id, folder, packages, host_path = json.loads(os.environ[_VARIABLE])
    inherited, sys.path = sys.path, [packages, *host_path] if packages else host_path
    from plugbay_runner.loader import import_plugin
    from plugbay_runner.packages import use_environment

    use_environment(packages)
    sys.path[:] = inherited
    import_plugin(plugin_id, Path(folder), {"plugin.py": Path(folder, "plugin.py").read_bytes()})


if __name__ == "__mp_main__":
    _import_the_plugin()
