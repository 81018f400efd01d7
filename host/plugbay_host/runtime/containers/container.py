"""One container, from its creation to its removal."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Final

import anyio
import httpx2

from plugbay_host.beneath import folder_beneath
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.container_spec import DATA_PATH, ContainerSpec, Healthcheck
from plugbay_host.runtime.containers.depot import Depot
from plugbay_host.runtime.containers.engine import Engine, EngineFailed, Tail
from plugbay_host.runtime.containers.limits import limit_options
from plugbay_host.runtime.output import Sink

_LOOPBACK: Final = "127.0.0.1"
_LAST_OUTPUT_WAIT = 1.0
_STARTUP_POLL: Final = 0.05
_FILE_TIMEOUT: Final = 30.0
_EXIT_GRACE: Final = 5.0


@dataclass(frozen=True, slots=True)
class Blueprint:
    depot: Depot
    engine: Engine
    spec: ContainerSpec
    image: str
    variables: dict[str, str]
    output: Sink

    def options(self, folder: Path) -> Iterator[str]:
        """Each is one `--name=value`, so no value can be taken for an option."""
        spec = self.spec
        yield from (f"--label={self.depot.label}", f"--label=plugbay.plugin={spec.id}")
        # The host keeps the output and gives the time to stop, so removal need not wait.
        yield from ("--pull=never", "--log-driver=none", "--stop-timeout=0")
        # By name only: the engine takes the value from its environment, where other users cannot see it.
        yield from (f"--env={name}" for name in self.variables)
        yield f"--volume={folder / 'data'}:{DATA_PATH}:z"
        yield f"--volume={folder / 'artifacts'}:{spec.artifacts.path}:z"

        yield f"--network={spec.permissions.network}"
        if spec.permissions.network == "bridge":
            yield f"--publish={_LOOPBACK}::{spec.mcp.port}/tcp"
        if spec.permissions.privileged:
            yield "--privileged"
        else:
            yield "--security-opt=no-new-privileges"
            # An engine may give these two to every container. Here they take consent.
            unasked = {"NET_RAW", "NET_BIND_SERVICE"}.difference(spec.permissions.cap_add)
            yield from (f"--cap-drop={name}" for name in sorted({"MKNOD", *unasked}))
            yield from (f"--cap-add={name}" for name in spec.permissions.cap_add)
        yield from limit_options(spec.resources, self.depot.settings)


class Container:
    """Make one with `running`."""

    def __init__(self, blueprint: Blueprint, name: str, http: httpx2.AsyncClient) -> None:
        self.origin = ""
        self._engine, self._spec = blueprint.engine, blueprint.spec
        self._grace = blueprint.depot.settings.stop_timeout
        self._name = name
        self._http = http
        self._exit_code: int | None = None
        self._health = self._spec.healthcheck or Healthcheck()
        self.output = Tail(blueprint.output)
        self.attached = asyncio.create_task(
            self._engine.follow("start", "--attach", name, output=self.output)
        )

    async def until_healthy(self) -> None:
        limit, problem = self._spec.mcp.startup_timeout_ms / 1000, "it has not started"
        with anyio.move_on_after(limit):
            while not self.attached.done():
                self.origin = self.origin or await self._find_origin()
                if self.origin and not (problem := await self._probe()):
                    return
                await asyncio.wait([self.attached], timeout=_STARTUP_POLL)
                # The attached command does not always end with a container that exits at once.
                if self.origin and not self.attached.done() and await self._has_exited():
                    await asyncio.wait([self.attached], timeout=_LAST_OUTPUT_WAIT)
                    break
            raise PlugbayError(f"its container {self._exit()} before it was healthy.{self.output}")
        raise PlugbayError(
            f"its container was not healthy within {limit:g} s (mcp.startupTimeoutMs): {problem}. "
            f"It must listen on 0.0.0.0:{self._spec.mcp.port}.{self.output}"
        )

    async def until_lost(self) -> str:
        """Returns once it has exited or is unhealthy, with words that follow "its container"."""
        failures = 0
        while True:
            await asyncio.wait([self.attached], timeout=self._health.interval_ms / 1000)
            if self.attached.done():
                return self._exit()
            problem = await self._probe()
            failures = failures + 1 if problem else 0
            if failures >= self._health.retries:
                await asyncio.wait([self.attached], timeout=1)  # The engine is slow to report an exit.
                if self.attached.done():
                    return self._exit()
                return f"failed {failures} health checks in a row ({problem})"

    async def read(self, path: str, limit: int) -> bytes:
        """What it serves at a path. Raises FileNotFoundError or a PlugbayError."""
        content = bytearray()
        try:
            with anyio.fail_after(_FILE_TIMEOUT):
                async with self._http.stream("GET", self.origin + path) as answer:
                    if answer.status_code == httpx2.codes.NOT_FOUND:
                        raise FileNotFoundError(path)
                    if not answer.is_success:
                        raise PlugbayError(f"Its container answered {answer.status_code} for {path}.")
                    async for chunk in answer.aiter_raw():
                        content += chunk
                        if len(content) > limit:
                            raise PlugbayError(f"{path} is larger than {limit:,} bytes. Make it smaller.")
        except (httpx2.HTTPError, TimeoutError):
            raise PlugbayError(f"Its container did not answer for {path}.") from None
        return bytes(content)

    async def stop(self) -> None:
        """Give it time to save its state."""
        with suppress(EngineFailed):  # Removal follows, and says so if that fails too.
            await self._engine.ask("stop", "-t", str(self._grace), self._name)

    async def _has_exited(self) -> bool:
        with suppress(EngineFailed):
            match await self._engine.ask(
                "inspect", "--format={{.State.Status}}:{{.State.ExitCode}}", self._name
            ):
                case [state] if state.startswith(("exited:", "stopped:")):
                    self._exit_code = int(state.partition(":")[2])
        return self._exit_code is not None

    async def _find_origin(self) -> str:
        """Empty until the engine has chosen the port."""
        if self._spec.permissions.network == "host":
            return f"http://{_LOOPBACK}:{self._spec.mcp.port}"
        with suppress(EngineFailed):
            for address in await self._engine.ask("port", self._name, f"{self._spec.mcp.port}/tcp"):
                return f"http://{_LOOPBACK}:{address.rpartition(':')[2]}"
        return ""

    async def _probe(self) -> str:
        """What is wrong, or nothing. A plugin that declares no health check only has to answer."""
        path = self._health.path
        with suppress(httpx2.HTTPError), anyio.move_on_after(self._health.timeout_ms / 1000):
            async with self._http.stream("GET", self.origin + path) as answer:
                is_well = answer.is_success or self._spec.healthcheck is None
                return "" if is_well else f"GET {path} answered {answer.status_code}"
        return f"GET {path} got no answer"

    def _exit(self) -> str:
        code = self.attached.result() if self._exit_code is None else self._exit_code
        return f"exited with code {code}" + " (killed, perhaps for passing resources.memory)" * (code == 137)


@asynccontextmanager
async def running(blueprint: Blueprint, folder: Path, role: str) -> AsyncIterator[Container]:
    """A healthy container whose data is in `folder`. It is gone on leaving.

    A plugin's containers in one role share a name, so the engine itself refuses a second writer.
    """
    engine, spec = blueprint.engine, blueprint.spec
    name = f"{blueprint.depot.prefix}-{role}-{spec.id}"
    await asyncio.to_thread(_make_folders, folder)
    if spec.permissions.network == "host":
        await _require_free(spec.mcp.port)
    words = ("create", f"--name={name}", *blueprint.options(folder), blueprint.image)
    # Cut short, it could leave a container that nobody knows of. So it is a task, and is waited for.
    created = asyncio.create_task(engine.ask(*words, variables=blueprint.variables))
    # It speaks only plain HTTP, to loopback: no proxy, and no certificates to load.
    http = httpx2.AsyncClient(
        trust_env=False, verify=False, timeout=None, headers={"Accept-Encoding": "identity"}
    )
    container = None

    async def remove() -> None:
        await http.aclose()
        await asyncio.wait([created])
        try:
            if not created.exception():
                await engine.ask("rm", "--force", "--volumes", name)
        finally:
            if container:
                await asyncio.wait([container.attached], timeout=_EXIT_GRACE)
                container.attached.cancel()

    try:
        await asyncio.shield(created)
        container = Container(blueprint, name, http)
        await container.until_healthy()
        yield container
    finally:
        await _to_its_end(asyncio.create_task(remove()))


async def _to_its_end(task: asyncio.Task[None]) -> None:
    """A runner's tasks are cancelled, perhaps twice, and the next container must not meet this one."""
    interruption = None
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                interruption = error
    task.result()
    if interruption:
        raise interruption


def _make_folders(folder: Path) -> None:
    """Side by side: were one inside the other, the container could swap it for a link to anywhere."""
    if ":" in str(folder):
        raise PlugbayError(f'{folder}: an engine cannot mount a path with ":" in it. Rename the folder.')
    # The image's user may be anyone, so the two are open to all. Their parent keeps this machine's users out.
    folder.chmod(0o700)
    for name in ("data", "artifacts"):
        with folder_beneath(folder, PurePosixPath(name), create=True) as made, suppress(PermissionError):
            os.fchmod(made, 0o777)  # It is refused once the container has taken the folder for its own.


async def _require_free(port: int) -> None:
    """Otherwise whatever listens there would be taken for the plugin."""
    try:
        stream = await anyio.connect_tcp(_LOOPBACK, port)
    except OSError:
        return
    await stream.aclose()
    raise PlugbayError(f"mcp.port: {port} is in use on this machine, whose network it shares. Choose another")
