"""The parts of this machine that every confined process may read: programs and libraries, no secrets."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

from plugbay_host.home import Home
from plugbay_runner.packages import RUNNER_LIBRARIES
from plugbay_runner.sandbox import Policy
from plugbay_runner.sandbox.policy import is_within

# A runner sees nothing else of the host's environment, where tokens and keys tend to live.
_CERTIFICATES = {
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
}
_PASSED_VARIABLES = {"PATH", "TZ", "TZDIR", "LANG", "LANGUAGE", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH"}
_PASSED_VARIABLES |= {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", *_CERTIFICATES}

# Not whole prefixes: applications keep their settings in /usr/src, /usr/local/etc and /opt.
_OF_A_PREFIX = "bin sbin lib lib32 lib64 libexec share include pyvenv.cfg ssl/cert.pem ssl/certs"
# Named one by one, because root owns the secrets among them and needs no capability to read those.
_SYSTEM = {
    "/etc": "alternatives fonts ld.so.cache ld.so.conf ld.so.conf.d localtime timezone locale.alias "
    "passwd group nsswitch.conf hosts host.conf hostname resolv.conf gai.conf services protocols "
    "os-release lsb-release debian_version mime.types magic terminfo python3* java* ImageMagick* chromium* "
    "ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates crypto-policies gnutls "
    "pki/ca-trust pki/tls/certs pki/tls/openssl.cnf",
    "/proc": "cpuinfo meminfo stat loadavg uptime version vmstat diskstats filesystems swaps "
    "sys/vm/overcommit_memory sys/kernel/osrelease sys/fs/inotify sys/net/core/somaxconn",
    "/sys": "devices/system/cpu devices/system/node fs/cgroup kernel/mm/transparent_hugepage",
    "/run": "systemd/resolve resolvconf",
    "/": "var/cache/fontconfig opt/google nix/store",
}
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_SHARED_MEMORY = "/dev/shm"
_USER_FONTS = ("~/.fonts", "~/.local/share/fonts")


def passed_variables() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name.upper() in _PASSED_VARIABLES or name.startswith("LC_")
    }


def system_policy(home: Home) -> Policy:
    """Enough to run Python and the system's programs. Nothing of the home is in it."""
    ours = [_location(name) for name in ("plugbay_runner", "plugbay_sdk")]
    trees = {os.path.realpath(path) for path in (*_system_trees(), *ours) if os.path.exists(path)}  # noqa: PTH110
    private = private_paths(home)
    readable = sorted(around((tree for tree in trees if not is_within(tree, private)), home))
    shared = os.path.realpath(_SHARED_MEMORY)
    return Policy(
        read=[path for path in readable if not is_within(str(Path(path).parent), readable)],
        browse=["/proc", *(str(path.parent) for path in ours if not home.root.is_relative_to(path.parent))],
        unlisted=[] if home.root.is_relative_to(shared) else [shared],
        devices=_DEVICES,
    )


def private_paths(home: Home) -> list[str]:
    places = (home.state, home.settings_file, home.plugins, home.root / "data", home.root / "temp")
    return [os.path.realpath(place) for place in places]


def around(trees: Iterable[str], home: Home) -> list[str]:
    """The trees, less the home where it lies inside. A rule has no exceptions, so this lists the rest."""
    private, root = private_paths(home), str(home.root)
    return [part for tree in trees for part in _without(tree, private if tree == root else [*private, root])]


def _without(tree: str, hidden: list[str]) -> Iterator[str]:
    if not any(is_within(path, [tree]) for path in hidden):
        yield tree
    elif tree not in hidden and os.access(tree, os.R_OK):
        for child in Path(tree).iterdir():
            if not child.is_symlink():
                yield from _without(str(child), hidden)


def _system_trees() -> Iterable[str | Path]:
    for prefix in {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}:
        yield from (Path(prefix, name) for name in _OF_A_PREFIX.split())
    for folder, names in _SYSTEM.items():
        for name in names.split():
            yield from glob.glob(f"{folder}/{name}")  # noqa: PTH207
    yield from (sys.executable, Path(os.__file__).parent)
    yield from map(os.path.expanduser, _USER_FONTS)
    yield from (_location(name).parent for name in RUNNER_LIBRARIES if find_spec(name))
    yield from filter(None, map(os.environ.get, (*_CERTIFICATES, "TZDIR")))
    for variable in ("PATH", "LD_LIBRARY_PATH"):
        for entry in map(Path, os.environ.get(variable, "").split(os.pathsep)):
            if entry.is_absolute() and entry.name in _OF_A_PREFIX.split():
                yield entry


def _location(module: str) -> Path:
    spec = find_spec(module)
    assert spec is not None and spec.origin is not None
    file = Path(spec.origin).resolve()
    return file.parent if spec.submodule_search_locations else file
