"""Runs a plugin's own programs: confined, and from a copy of its snapshot that they cannot change."""

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Self

from plugbay_host.plugins.snapshot import Snapshot
from plugbay_host.runtime.kinds.start import Start
from plugbay_host.runtime.launchers import Confined, Launcher
from plugbay_runner.sandbox import Policy
from plugbay_runner.start import Order

_PYTHON = ("python", "python3")
# The host's interpreter, which the environment was built for, but without the host's packages.
_BARE_PYTHON = (os.path.realpath(sys.executable), "-s", "-B", "-u", "-X", "utf8")


@dataclass(frozen=True, slots=True)
class Programs:
    plugin_id: str
    launcher: Launcher
    policy: Policy

    @classmethod
    async def of(cls, start: Start) -> Self:
        generation = start.generation
        policy, tree = await start.policy(), str(await unpack(start))
        variables = dict(policy.variables, PLUGBAY_DATA_DIR=policy.directory)
        if environment := generation.environment:
            variables["PYTHONPATH"] = str(environment.path)
            variables["PATH"] = os.pathsep.join(
                (f"{environment.path}/bin", os.environ.get("PATH", os.defpath))
            )
        policy = policy._replace(read=[*policy.read, tree], variables=list(variables.items()), directory=tree)
        return cls(generation.plugin_id, start.services.launcher, policy)

    def confined(
        self, command: Sequence[str], variables: Mapping[str, str] = MappingProxyType({})
    ) -> Confined:
        """The program gets the wire as its standard input."""
        words = [*_BARE_PYTHON, *command[1:]] if command[0] in _PYTHON else command
        policy = self.policy._replace(variables=[*self.policy.variables, *variables.items()])
        return Confined(self.launcher, Order(self.plugin_id, policy, command=words))


async def unpack(start: Start) -> Path:
    """A folder with the files of the generation's snapshot, for as long as the generation lives."""
    services, generation = start.services, start.generation
    services.trees.mkdir(exist_ok=True)
    tree = Path(tempfile.mkdtemp(dir=services.trees)).resolve()
    writing = asyncio.ensure_future(asyncio.to_thread(_write, generation.snapshot, tree))

    async def remove() -> None:
        await asyncio.wait([writing])
        await asyncio.to_thread(partial(shutil.rmtree, tree, ignore_errors=True))

    generation.resources.push_async_callback(remove)
    await asyncio.shield(writing)
    return tree


def _write(snapshot: Snapshot, tree: Path) -> None:
    manifest = {} if snapshot.manifest_data is None else {snapshot.manifest.file: snapshot.manifest_data}
    for name, content in (snapshot.sources | manifest).items():
        path = tree / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        # Zips and some file systems lose the mark of a program, so every file has it.
        path.chmod(0o555)
