"""Everything that decides an environment's content, and how one is made from it."""

import hashlib
import json
import os
import platform
import sys
import sysconfig
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from plugbay_host.files import read_file
from plugbay_host.plugins.environments.needs import Needs, requirements_of
from plugbay_host.plugins.environments.uv import InstallFailed
from plugbay_host.plugins.kinds import KINDS
from plugbay_host.plugins.manifest import PYTHON
from plugbay_host.plugins.snapshot import MAX_WHEEL_BYTES, WHEELS_NAME, Snapshot
from plugbay_runner.packages import RUNNER_LIBRARIES, RUNNER_REQUIREMENTS

_STAND_IN = "plugbay"


@dataclass(frozen=True)
class Recipe:
    needs: Needs
    # None if the runner's own libraries are enough.
    key: str | None
    # For a program that the plugin runs, such as an MCP server, which cannot borrow the runner's libraries.
    complete: bool = False

    @classmethod
    def of(cls, snapshot: Snapshot, *, debugged: bool = False) -> Recipe:
        needs = requirements_of(snapshot)
        if debugged:
            needs = replace(needs, supplied=(*needs.supplied, "debugpy>=1.8"))
        complete = any(KINDS[kind].has_environment for kind in snapshot.manifest.kinds if kind != PYTHON)
        if all(_runner_has(package) and not complete for package in needs.packages):
            return cls(needs, None)
        # Bundled wheels count by content, so only plugins that bundle the very same bytes share them.
        content = [needs.packages, sorted(snapshot.wheels.items()), _interpreter(), _runner_versions()]
        return cls(needs, hashlib.sha256(json.dumps([content, complete]).encode()).hexdigest()[:32], complete)

    def lay_out(self, snapshot: Snapshot, requirements: Path, packages: Path, wheels: Path) -> None:
        """Write what uv starts from. It is never pointed at the plugin's own folder."""
        packages.mkdir(parents=True)
        for_runner = RUNNER_REQUIREMENTS if PYTHON in snapshot.manifest.kinds else ()
        requirements.write_text("\n".join((*self.needs.packages, *for_runner)), encoding="utf-8")
        for library in () if self.complete else _runner_libraries():
            _write_stand_in(library, packages)
        wheels.mkdir()
        for name, digest in snapshot.wheels.items():
            path = snapshot.folder / WHEELS_NAME / name
            content = read_file(path, MAX_WHEEL_BYTES) if os.path.lexists(path) else b""
            if hashlib.sha256(content).hexdigest() != digest:
                raise InstallFailed(f"{path}: has changed since this version was read. Reload the plugin.")
            (wheels / name).write_bytes(content)


def replaced_libraries(packages: Path) -> list[str]:
    """The runner's libraries of which uv has installed another version."""
    return [name for name in RUNNER_LIBRARIES if any(packages.glob(name)) or any(packages.glob(f"{name}.py"))]


def _write_stand_in(library: metadata.Distribution, packages: Path) -> None:
    """Metadata without code. uv takes the library as installed, and keeps its version if it possibly can."""
    folder = packages / f"{canonicalize_name(library.name).replace('-', '_')}-{library.version}.dist-info"
    folder.mkdir()
    files = {name: library.read_text(name) or "" for name in ("METADATA", "WHEEL")} | {"INSTALLER": _STAND_IN}
    files["RECORD"] = "".join(f"{folder.name}/{name},,\n" for name in (*files, "RECORD"))
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def _runner_has(text: str) -> bool:
    wanted = Requirement(text)
    version = _runner_versions().get(wanted.name)
    return version is not None and not wanted.extras and wanted.specifier.contains(version, prereleases=True)


@cache
def _runner_libraries() -> list[metadata.Distribution]:
    # An older pydantic does without some of them.
    found = (next(iter(metadata.distributions(name=name)), None) for name in RUNNER_LIBRARIES)
    return [library for library in found if library]


@cache
def _runner_versions() -> dict[str, str]:
    return {canonicalize_name(library.name): library.version for library in _runner_libraries()}


@cache
def _interpreter() -> list[str]:
    # The prefix, because installed scripts name the interpreter by its path.
    return [sysconfig.get_config_var("SOABI"), sysconfig.get_platform(), *platform.libc_ver(), sys.prefix]
