"""Runs a command without privileges, with loopback as its only network."""

import os
import stat
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Final

_NOBODY: Final = 65534
_NO_PRIVILEGES: Final = ("setpriv", "--no-new-privs", "--inh-caps=-all", "--ambient-caps=-all")


def jailed(command: Sequence[str], scratch: Path, readable: Sequence[Path]) -> list[str]:
    """`scratch` becomes the command's home. Root hands it to nobody, who is let through to `readable`."""
    as_user = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
    namespaces = ["unshare", *as_user, "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    # A link to Python may lie in a private folder, though Python does not.
    places = [scratch.resolve(), *(each for path in readable for each in (path.absolute(), path.resolve()))]
    paths = map(str, dict.fromkeys(places))
    return [*namespaces, sys.executable, __file__, *paths, "--", *command]


def _enter(scratch: Path, readable: list[Path], command: list[str]) -> int:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True, env={"PATH": f"{os.defpath}:/usr/sbin"})
    drop = list(_NO_PRIVILEGES)
    if os.getuid() == 0:
        os.chown(scratch, _NOBODY, _NOBODY)
        _expose([scratch, *readable])
        drop += [f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups", "--bounding-set=-all"]
    environment = {
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "LANG": "C.UTF-8",
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    child = subprocess.Popen([*drop, *command], cwd=scratch, env=environment)
    # As the namespace's first process, this one inherits every orphan.
    while (ended := os.wait())[0] != child.pid:
        pass
    return os.waitstatus_to_exitcode(ended[1])


def _expose(paths: list[Path]) -> None:
    """Cover each private folder on the way to a path, such as /root, with one that holds only the path."""
    hidden = [(path, folder, os.open(path, os.O_PATH)) for path in paths if (folder := _barrier(path))]
    for folder in {folder for _, folder, _ in hidden}:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder], check=True)
    os.umask(0o022)
    for path, _, descriptor in hidden:
        path.mkdir(parents=True, exist_ok=True)
        bind = ["mount", "--no-canonicalize", "--bind", f"/proc/self/fd/{descriptor}", str(path)]
        subprocess.run(bind, check=True, pass_fds=[descriptor])


def _barrier(path: Path) -> Path | None:
    return next((each for each in reversed(path.parents) if not each.stat().st_mode & stat.S_IXOTH), None)


if __name__ == "__main__":
    split = sys.argv.index("--")
    own, *others = map(Path, sys.argv[1:split])
    sys.exit(_enter(own, others, sys.argv[split + 1 :]))
