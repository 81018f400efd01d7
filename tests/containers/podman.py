"""A Podman with its own storage and config, and a base image made from this machine's Python.

It never makes a bridge: when an address of the machine changes, Chromium fails the requests of other tests.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from command_line import EXAMPLES
from kit import lacking, need

EXAMPLE = EXAMPLES / "kinds" / "tally_container"
ID = "examples.tally"
BASE = "localhost/base"

_CONFIG = {
    "CONTAINERS_STORAGE_CONF": """
        [storage]
        driver = "overlay"
        graphroot = "{root}/images"
        rootless_storage_path = "{root}/images"
        runroot = "{root}/run"
    """,
    # No registry is ever asked.
    "CONTAINERS_REGISTRIES_CONF": '[[registry]]\nlocation = "localhost"\nblocked = true',
    "CONTAINERS_CONF": """
        [containers]
        default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
        [engine]
        runtime = "runc"
        cgroup_manager = "cgroupfs"
        events_logger = "none"
        lock_type = "file"
        tmp_dir = "{root}/tmp"
        [network]
        network_backend = "netavark"
        network_config_dir = "{root}/networks"
    """,
}
# Podman, with slirp4netns in place of its bridge. As `docker`, it tells nothing of itself.
_WRAPPER = """#!/bin/sh
[ "$1 ${{0##*/}}" = "info docker" ] && exec echo '{{}}'
for word; do
    shift
    case $word in
        --network=bridge) set -- "$@" --network=slirp4netns ;;
        build) set -- "$@" build --network=none ;;
        *) set -- "$@" "$word" ;;
    esac
done
exec {podman} "$@"
"""
_FILES_OF_PYTHON = """
import encodings.idna, hmac, http.server, json, mimetypes, pathlib, signal, sys, threading
files = [getattr(m, key, "") for m in list(sys.modules.values()) for key in ("__file__", "__cached__")]
libraries = [line.split()[-1] for line in open("/proc/self/maps") if ".so" in line]
print(sys.executable, *files, *libraries, sep="\\n")
"""


def podman(*words):
    return subprocess.run(["podman", *words], capture_output=True, text=True, check=True).stdout


def containers():
    return podman("ps", "--all", "--quiet").split()


def the_container():
    (only,) = containers()
    return json.loads(podman("inspect", only))[0]


def images():
    """From the store's index: `podman images` fails while one is being removed."""
    index = Path(os.environ["CONTAINERS_CONF"]).parent / "images" / "overlay-images" / "images.json"
    return {name for image in json.loads(index.read_bytes()) for name in image.get("names", ())}


def set_up(root, patch):
    need("slirp4netns")
    for variable, text in _CONFIG.items():
        (root / variable).write_text(text.format(root=root))
        patch.setenv(variable, str(root / variable))
    (root / "bin").mkdir()
    for name in ("podman", "docker"):
        (root / "bin" / name).write_text(_WRAPPER.format(podman=need("podman")))
        (root / "bin" / name).chmod(0o755)
    patch.setenv("PATH", str(root / "bin"), prepend=os.pathsep)
    try:
        podman("build", "--layers=false", f"--tag={BASE}", _python_alone(root / "base"))
        podman(
            "run",
            "--rm",
            "--network=slirp4netns",
            "--memory=64m",
            BASE,
            "python3",
            "-c",
            "import http.server",
        )
    except subprocess.CalledProcessError as error:
        lacking(f"Podman cannot run: {error.stderr}")


def need_limits():
    if not {"cpu", "memory", "pids"} <= set(
        json.loads(podman("info", "--format=json"))["host"]["cgroupControllers"]
    ):
        lacking("Podman cannot limit a container here. Without root, that needs delegated cgroup v2")


def tear_down():
    store = Path(podman("info", "--format={{.Store.GraphRoot}}").strip())
    assert store.is_relative_to(Path(os.environ["CONTAINERS_CONF"]).parent), "It is the user's own store."
    podman("rm", "--all", "--force", "--time=0")
    podman("rmi", "--all", "--force")
    podman("system", "migrate")  # Ends the process that holds a rootless Podman's namespace.


def _python_alone(context):
    python = os.path.realpath(shutil.which("python3", path="/usr/bin") or sys.executable)
    files = subprocess.check_output([python, "-I", "-S", "-c", _FILES_OF_PYTHON], text=True).splitlines()
    linked = [python, *(name for name in files if "lib-dynload" in name)]
    files += re.findall(r"\s(/\S+) \(", subprocess.check_output(["ldd", *linked], text=True))
    for file in map(Path, set(filter(os.path.isfile, files))):
        copy = context / "root" / file.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    (context / "root" / "bin").mkdir(exist_ok=True)
    (context / "root" / "bin" / "python3").symlink_to(python)
    (context / "Dockerfile").write_text("FROM scratch\nCOPY root /\n")
    return context


def write_example(folder, *, code="", **fields):
    """`code` runs just before the server listens. A dict in `fields` is merged into the manifest's."""
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    manifest = json.loads((EXAMPLE / "plugin.json").read_bytes())
    manifest["build"]["args"] = {"BASE": BASE}
    for key, value in fields.items():
        manifest[key] = manifest.get(key, {}) | value if isinstance(value, dict) else value
    (folder / "plugin.json").write_text(json.dumps(manifest))
    server = (EXAMPLE / "server.py").read_text()
    (folder / "server.py").write_text(server.replace("\nserver = ", f"\n{code}\nserver = "))
    return folder
