"""Runs a plugin's own programs: confined, and from a copy of its snapshot that they cannot change."""

import asyncio
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Self

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.snapshot import Snapshot
from plugbay_host.runtime.channels import describe_exit, open_channels
from plugbay_host.runtime.generation import Generation
from plugbay_host.runtime.kinds.start import Start
from plugbay_host.runtime.launchers import Confined, Launcher
from plugbay_runner.sandbox import Policy
from plugbay_runner.start import Order

_EXIT_GRACE = 3.0
_TERM_GRACE = 1.0
_NONE: Mapping[str, str] = MappingProxyType({})
_PYTHON = ("python", "python3")
# The host's interpreter, which the environment was built for, but without the host's packages.
_BARE_PYTHON = (os.path.realpath(sys.executable), "-s", "-B", "-u", "-X", "utf8")


@dataclass(frozen=True, slots=True)
class Running:
    wire: socket.socket
    pid: int

    def terminate(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)


@dataclass(frozen=True, slots=True)
class Programs:
    generation: Generation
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
        return cls(generation, start.services.launcher, policy)

    def confined(
        self, command: Sequence[str], variables: Mapping[str, str] = _NONE, *, on_stdio: bool = False
    ) -> Confined:
        """The program gets the wire as its standard input, and `on_stdio` as its output too."""
        words = [*_BARE_PYTHON, *command[1:]] if command[0] in _PYTHON else command
        policy = self.policy._replace(variables=[*self.policy.variables, *variables.items()])
        return Confined(self.launcher, Order(self.generation.plugin_id, policy, None, words, on_stdio))

    @asynccontextmanager
    async def running(
        self, command: Sequence[str], variables: Mapping[str, str], *, on_stdio: bool
    ) -> AsyncIterator[Running]:
        """A program beside the generation's runner. If it exits, the block is ended by a PlugbayError.

        When the block is done, the program's input closes. If it stays, it gets SIGTERM and then SIGKILL,
        as MCP asks of a client. If the block fails or is cancelled, it is killed at once.
        """
        with ExitStack() as ours:
            with ExitStack() as theirs:
                wire, pipes, descriptors = open_channels(ours, theirs, self.generation.transcript.output)
                ours.enter_context(wire)
                process = await self.confined(command, variables, on_stdio=on_stdio).launch(descriptors)
            assert process.pid is not None
            self.generation.other_pids.add(process.pid)
            ours.callback(self.generation.other_pids.discard, process.pid)
            running = Running(wire, process.pid)
            exited = asyncio.create_task(process.wait())

            async def watch() -> None:
                raise PlugbayError(describe_exit(await asyncio.shield(exited)))

            try:
                async with anyio.create_task_group() as watching:
                    watching.start_soon(watch)
                    yield running
                    watching.cancel_scope.cancel()
                wire.shutdown(socket.SHUT_WR)
                await asyncio.wait([exited], timeout=_EXIT_GRACE)
                if not exited.done():
                    running.terminate()
                    await asyncio.wait([exited], timeout=_TERM_GRACE)
            finally:
                process.kill()
                with anyio.CancelScope(shield=True):
                    await exited
                    for pipe in pipes:
                        await pipe.drain()


async def unpack(start: Start, mode: int = 0o555) -> Path:
    """A folder with the files of the generation's snapshot, for as long as the generation lives."""
    services, generation = start.services, start.generation
    services.trees.mkdir(exist_ok=True)
    tree = Path(tempfile.mkdtemp(dir=services.trees)).resolve()
    writing = asyncio.ensure_future(asyncio.to_thread(_write, generation.snapshot, tree, mode))

    async def remove() -> None:
        await asyncio.wait([writing])
        await asyncio.to_thread(partial(shutil.rmtree, tree, ignore_errors=True))

    generation.resources.push_async_callback(remove)
    await asyncio.shield(writing)
    return tree


def _write(snapshot: Snapshot, tree: Path, mode: int) -> None:
    manifest = {} if snapshot.manifest_data is None else {snapshot.manifest.file: snapshot.manifest_data}
    for name, content in (snapshot.sources | manifest).items():
        path = tree / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        # Zips and some file systems lose the mark of a program, so every file has it.
        path.chmod(mode)
