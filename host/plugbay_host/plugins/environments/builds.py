"""Wheels for packages that come only as source. Their build code runs confined, and without a network.

uv fetches and builds in one go, so the two are pulled apart: uv fetches into a private cache while no
build can start, and each source that it has unpacked there is then built by itself.
"""

import os
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from pydantic import BaseModel, Field

from plugbay_host.files import read_file
from plugbay_host.plugins.environments.uv import InstallFailed, Uv, run_tool
from plugbay_host.plugins.manifest import parse_package
from plugbay_host.plugins.snapshot import MAX_REQUIREMENTS_BYTES, MAX_WHEEL_BYTES
from plugbay_host.plugins.system_paths import passed_variables
from plugbay_runner.sandbox import Policy, landlock, seccomp

_MAX_BUILDS = 50
# https://peps.python.org/pep-0517/
_BUILD = """
import importlib, os, site, sys
tools, output, backend, *backend_path = sys.argv[1:]
site.addsitedir(tools)
sys.path[:0] = map(os.path.abspath, backend_path)
module, _, attributes = backend.partition(":")
backend = importlib.import_module(module)
for name in filter(None, attributes.split(".")):
    backend = getattr(backend, name)
backend.build_wheel(output)
"""


class _BuildSystem(BaseModel):
    requires: list[str] = ["setuptools>=40.8.0"]
    backend: str = Field(default="setuptools.build_meta:__legacy__", alias="build-backend")
    backend_path: list[str] = Field(default=[], alias="backend-path")


def can_build() -> bool:
    """uv moves what it unpacks between folders, which the first Landlock always refuses."""
    return landlock.version() >= landlock.MOVES and seccomp.is_available()


@dataclass
class Builder:
    uv: Uv
    system: Policy
    # A scratch folder, by its real path.
    folder: Path
    _built: set[Path] = field(default_factory=set)

    @property
    def wheels(self) -> Path:
        return self.folder / "wheels"

    async def build_more(self, requirements: Path) -> bool:
        """Build the sources that uv now finds it needs. A new wheel may bring further needs."""
        fetched = self.folder / "fetched"
        for folder in (self.wheels, fetched):
            folder.mkdir(parents=True, exist_ok=True)
        policy = self.system._replace(read=[*self.system.read, str(self.wheels)], write=[str(fetched)])
        await self.uv.fetch_sources(requirements, fetched, self.wheels, policy)
        sources = await anyio.to_thread.run_sync(lambda: sorted(set(_sources(fetched)) - self._built))
        if len(self._built) + len(sources) > _MAX_BUILDS:
            raise InstallFailed(
                f"it needs over {_MAX_BUILDS} packages built. Put wheels in its wheels/ folder."
            )
        for source in sources:
            await self._build(source, self.folder / str(len(self._built)))
            self._built.add(source)
        return bool(sources)

    async def _build(self, source: Path, work: Path) -> None:
        name, system = await anyio.to_thread.run_sync(_describe, source)
        self.uv.progress(f"Building {name}")
        tools, output, needs = work / "tools", work / "output", work / "requirements.txt"
        for folder in (tools, output):
            folder.mkdir(parents=True)
        needs.write_text("\n".join(system.requires), encoding="utf-8")
        complaint = await self.uv.install(needs, tools, self.wheels) if system.requires else None
        if complaint is None:
            variables = {
                key: value for key, value in passed_variables().items() if "PROXY" not in key.upper()
            }
            path = os.pathsep.join((str(tools / "bin"), variables.get("PATH", os.defpath)))
            policy = self.system._replace(
                write=[str(source), str(tools), str(output)],
                network=False,
                variables=[("HOME", str(output)), ("PYTHONPATH", str(tools)), ("PATH", path)],
                directory=str(source),
            )
            arguments = [str(tools), str(output), system.backend, *system.backend_path]
            command = [sys.executable, "-P", "-S", "-c", _BUILD, *arguments]
            complaint = await run_tool(command, variables, output, lambda _: None, policy)
        if complaint:
            raise InstallFailed(
                f"its package {name} has no wheel, and could not be built: {complaint[-2000:]}\n"
                "A build has no network. Put a wheel of it in the plugin's wheels/ folder, then reload."
            )
        await anyio.to_thread.run_sync(self._collect, output)

    def _collect(self, output: Path) -> None:
        for wheel in output.glob("*.whl"):
            (self.wheels / wheel.name).write_bytes(read_file(wheel, MAX_WHEEL_BYTES))


def _sources(fetched: Path) -> Iterator[Path]:
    for bucket in fetched.glob("cache/sdists-v*"):
        for top, folders, files in os.walk(bucket):
            if Path(top).name == "src" and {"PKG-INFO", "setup.py", "pyproject.toml"}.intersection(files):
                folders.clear()
                yield Path(top)


def _describe(source: Path) -> tuple[str, _BuildSystem]:
    def text_of(name: str) -> str:
        is_there = (source / name).exists()
        return (
            read_file(source / name, MAX_REQUIREMENTS_BYTES).decode("utf-8-sig", "replace")
            if is_there
            else ""
        )

    names = (line[5:].strip() for line in text_of("PKG-INFO").splitlines() if line.startswith("Name:"))
    name = next(names, "without a name")[:100]
    try:
        system = _BuildSystem.model_validate(tomllib.loads(text_of("pyproject.toml")).get("build-system", {}))
        if not all(parse_package(text) for text in system.requires):
            raise ValueError("build-system.requires has a URL, a path or an option")
    except (ValueError, RecursionError) as error:
        raise InstallFailed(
            f"its package {name} has an unusable pyproject.toml: {error}\n"
            "Put a wheel of it in the plugin's wheels/ folder, then reload."
        ) from None
    return name, system
