"""The engine's command line. Podman and Docker agree on every command and option that is used."""

import asyncio
import json
import os
import re
import subprocess
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from types import MappingProxyType
from typing import Final

import anyio
import psutil

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.system_paths import passed_variables
from plugbay_host.runtime.containers.traits import Traits
from plugbay_host.runtime.output import OutputPipe, Sink
from plugbay_runner import system

_TIMEOUT: Final = 120.0
_EXIT_GRACE: Final = 5.0
_KEPT_LINES: Final = 20
_NO_SUCH_IMAGE: Final = re.compile("image not known|no such image", re.IGNORECASE)


class EngineFailed(PlugbayError):
    """The engine refused a command, or did not answer."""


class Engine:
    def __init__(self, program: str) -> None:
        self._program = program
        self._name = Path(program).name
        self.traits = Traits()

    async def learn_traits(self) -> None:
        try:
            self.traits = Traits.of(json.loads("".join(await self.ask("info", "--format={{json .}}"))))
        except ValueError, KeyError:
            raise EngineFailed(
                f"`{self._name} info` is not Podman's or Docker's. Check the engine."
            ) from None

    async def ask(self, *words: str, variables: Mapping[str, str] = MappingProxyType({})) -> list[str]:
        """The lines that a short command prints. `variables` are added to the engine's environment."""
        with anyio.move_on_after(_TIMEOUT):
            done = await anyio.run_process(
                [self._program, *words],
                stdin=subprocess.DEVNULL,
                env={**_environment(), **variables},
                check=False,
                start_new_session=True,
            )
            if done.returncode:
                complaint = done.stderr.decode(errors="replace").strip()[-2000:]
                raise EngineFailed(f"`{self._name} {words[0]}` failed: {complaint}")
            return done.stdout.decode(errors="replace").splitlines()
        raise EngineFailed(f"`{self._name} {words[0]}` did not answer in {_TIMEOUT:g} s. Check the engine.")

    async def follow(self, *words: str, output: Sink) -> int:
        """Run a long command, handing on each line. Returns its exit code."""
        with ExitStack() as ours:
            pipes = [OutputPipe("stdout", "info", output), OutputPipe("stderr", "warning", output)]
            with ExitStack() as theirs:
                for pipe in pipes:
                    ours.callback(pipe.close)
                    theirs.callback(os.close, pipe.writer)
                # In a session of its own: the engine would pass the terminal's Ctrl-C on to the container.
                process = await anyio.open_process(
                    [self._program, *words],
                    stdin=subprocess.DEVNULL,
                    stdout=pipes[0].writer,
                    stderr=pipes[1].writer,
                    # In its default format, Podman ignores a Dockerfile's SHELL.
                    env={**_environment(), "BUILDAH_FORMAT": "docker"},
                    start_new_session=True,
                )
            try:
                code = await process.wait()
            finally:
                if process.returncode is None:
                    with anyio.move_on_after(_EXIT_GRACE, shield=True):
                        if not _kill_step(process.pid):
                            process.terminate()
                        await process.wait()
                    system.kill_group(process.pid)
            await asyncio.gather(*(pipe.drain() for pipe in pipes))
        return code

    async def has_image(self, image: str) -> bool:
        # Not by listing them: Podman's list fails while any image is being removed.
        try:
            await self.ask("image", "inspect", "--format={{.Id}}", image)
        except EngineFailed as error:
            if _NO_SUCH_IMAGE.search(str(error)):
                return False
            raise
        return True

    async def remove_labelled(self, label: str) -> int:
        """Kill and remove the containers that have a label. Returns how many there were."""
        if found := await self.ask("ps", "--all", "--quiet", f"--filter=label={label}"):
            await self.ask("rm", "--force", "--volumes", *found)
        return len(found)


def _environment() -> dict[str, str]:
    """Podman copies its proxy variables into containers and builds, so it has only those a runner gets."""
    others = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
    return others | passed_variables()


def _kill_step(engine_pid: int) -> bool:
    """A terminated Podman leaves a build's step running. If the step dies instead, Podman tidies up."""
    found = False
    with suppress(psutil.Error):
        for child in psutil.Process(engine_pid).children(recursive=True):
            with suppress(psutil.Error, OSError):
                if os.getsid(child.pid) != engine_pid:
                    child.kill()
                    found = True
    return found


class Tail:
    """Passes output on, and keeps its last lines for an error."""

    def __init__(self, output: Sink) -> None:
        self._output = output
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)

    def __call__(self, level: str, source: str, text: str) -> None:
        self._lines.append(text[-500:])
        self._output(level, source, text)

    def __str__(self) -> str:
        return "".join(f"\n  {line}" for line in self._lines)
