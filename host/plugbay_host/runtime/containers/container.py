"""One container, from its creation to its removal."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Final

import anyio
import httpx2

from plugbay_host.beneath import folder_beneath
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.container_spec import Healthcheck
from plugbay_host.runtime.containers.blueprint import LOOPBACK, Blueprint
from plugbay_host.runtime.containers.engine import EngineFailed, Tail
from plugbay_host.runtime.containers.tunnel import tunnel
from plugbay_host.runtime.kinds.mcp_links import Link, http_link, is_listening
from plugbay_host.runtime.output import Sink

_LAST_OUTPUT_WAIT: Final = 1.0
_STARTUP_POLL: Final = 0.05
_FILE_TIMEOUT: Final = 30.0
_EXIT_GRACE: Final = 5.0


class Container:
    """Make one with `running`."""

    _http: httpx2.AsyncClient

    def __init__(self, blueprint: Blueprint, name: str, output: Sink) -> None:
        self._engine, self._spec, self._network = blueprint.engine, blueprint.spec, blueprint.network
        self._grace = blueprint.depot.settings.stop_timeout
        self._name = name
        self._headers = {"Authorization": f"Bearer {blueprint.token}", "Accept-Encoding": "identity"}
        self._origin = ""
        self._tunnel: str | None = None
        self._exit_code: int | None = None
        self._health = self._spec.healthcheck or Healthcheck()
        self._resources = AsyncExitStack()
        self.output = Tail(output)
        self._attached = asyncio.create_task(
            self._engine.follow("start", "--attach", name, output=self.output)
        )

    def link(self) -> Link:
        return http_link(self._origin + self._spec.mcp.path, self._headers, self._tunnel)

    async def is_open_to_others(self) -> bool:
        """Whether other programs on this machine can reach its MCP server, and need no token."""
        if self._tunnel:
            return False
        status = await self._status(self._spec.mcp.path, {"Authorization": "Bearer wrong"})
        return status not in (httpx2.codes.UNAUTHORIZED, httpx2.codes.FORBIDDEN)

    async def until_healthy(self) -> None:
        limit, problem = self._spec.mcp.startup_timeout_ms / 1000, "it has not started"
        with anyio.move_on_after(limit):
            while not self._attached.done():
                if not self._origin:
                    problem = await self._connect()
                if self._origin and not (problem := await self._probe()):
                    return
                await asyncio.wait([self._attached], timeout=_STARTUP_POLL)
                # The attached command does not always end with a container that exits at once.
                if not self._attached.done() and await self._has_exited():
                    await asyncio.wait([self._attached], timeout=_LAST_OUTPUT_WAIT)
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
            await asyncio.wait([self._attached], timeout=self._health.interval_ms / 1000)
            if self._attached.done():
                return self._exit()
            problem = await self._probe()
            failures = failures + 1 if problem else 0
            if failures >= self._health.retries:
                await asyncio.wait([self._attached], timeout=1)  # The engine is slow to report an exit.
                if self._attached.done():
                    return self._exit()
                return f"failed {failures} health checks in a row ({problem})"

    async def read(self, path: str, limit: int) -> bytes:
        """What it serves at a path. Raises FileNotFoundError or a PlugbayError."""
        content = bytearray()
        try:
            with anyio.fail_after(_FILE_TIMEOUT):
                async with self._http.stream("GET", self._origin + path) as answer:
                    if answer.status_code == httpx2.codes.NOT_FOUND:
                        raise FileNotFoundError(path)
                    if not answer.is_success:
                        raise PlugbayError(f"Its container answered {answer.status_code} for {path}.")
                    async for chunk in answer.aiter_raw():
                        content += chunk
                        if len(content) > limit:
                            raise PlugbayError(f"{path} is larger than {limit:,} bytes. Make it smaller.")
        except httpx2.HTTPError, TimeoutError:
            raise PlugbayError(f"Its container did not answer for {path}.") from None
        return bytes(content)

    async def stop(self) -> None:
        """Give it time to save its state."""
        with suppress(EngineFailed):  # Removal follows, and says so if that fails too.
            await self._engine.ask("stop", "-t", str(self._grace), self._name)

    async def release(self) -> None:
        """Once the engine has removed it."""
        await self._resources.aclose()
        await asyncio.wait([self._attached], timeout=_EXIT_GRACE)
        self._attached.cancel()

    async def _inspect(self, template: str) -> str:
        return "".join(await self._engine.ask("inspect", f"--format={template}", self._name))

    async def _has_exited(self) -> bool:
        with suppress(EngineFailed):
            status, _, code = (await self._inspect("{{.State.Status}}:{{.State.ExitCode}}")).partition(":")
            if status in ("exited", "stopped"):
                self._exit_code = int(code)
        return self._exit_code is not None

    async def _connect(self) -> str:
        """What is wrong, or nothing. There is no way in until the engine has started it."""
        port = self._spec.mcp.port
        try:
            if self._network == "bridge":
                if not (published := await self._engine.ask("port", self._name, f"{port}/tcp")):
                    return "it has not started"
                port = int(published[0].rpartition(":")[2])
            elif self._network != "host":
                if not (pid := int(await self._inspect("{{.State.Pid}}"))):
                    return "it has not started"
                self._tunnel = await self._resources.enter_async_context(tunnel(pid, port))
        except PlugbayError as error:
            return str(error)
        # It speaks only plain HTTP, on this machine: no proxy, and no certificates to load.
        transport = httpx2.AsyncHTTPTransport(uds=self._tunnel, verify=False)
        self._http = httpx2.AsyncClient(
            transport=transport, trust_env=False, timeout=None, headers=self._headers
        )
        self._resources.push_async_callback(self._http.aclose)
        self._origin = f"http://{LOOPBACK}:{port}"
        return ""

    async def _probe(self) -> str:
        """What is wrong, or nothing. A plugin that declares no health check only has to answer."""
        path = self._health.path
        if (status := await self._status(path)) is None:
            return f"GET {path} got no answer"
        is_well = httpx2.codes.is_success(status) or self._spec.healthcheck is None
        return "" if is_well else f"GET {path} answered {status}"

    async def _status(self, path: str, headers: dict[str, str] | None = None) -> int | None:
        with suppress(httpx2.HTTPError), anyio.move_on_after(self._health.timeout_ms / 1000):
            async with self._http.stream("GET", self._origin + path, headers=headers) as answer:
                return answer.status_code
        return None

    def _exit(self) -> str:
        code = self._attached.result() if self._exit_code is None else self._exit_code
        return f"exited with code {code}" + " (killed, perhaps for passing resources.memory)" * (code == 137)


@asynccontextmanager
async def running(blueprint: Blueprint, folder: Path, role: str, output: Sink) -> AsyncIterator[Container]:
    """A healthy container whose data is in `folder`. It is gone on leaving.

    A plugin's containers in one role share a name, so the engine itself refuses a second writer.
    """
    engine, spec = blueprint.engine, blueprint.spec
    name = f"{blueprint.depot.prefix}-{role}-{spec.id}"
    await asyncio.to_thread(_make_folders, folder)
    # Otherwise whatever listens there would be taken for the plugin.
    if blueprint.network == "host" and await is_listening(spec.mcp.port):
        raise PlugbayError(
            f"mcp.port: {spec.mcp.port} is in use on this machine, whose network it shares. Choose another"
        )
    words = ("create", f"--name={name}", *blueprint.options(folder), blueprint.image)
    # Cut short, it could leave a container that nobody knows of. So it is a task, and is waited for.
    created = asyncio.create_task(engine.ask(*words, variables=blueprint.variables))
    container = None

    async def remove() -> None:
        await asyncio.wait([created])
        try:
            if not created.exception():
                await engine.ask("rm", "--force", "--volumes", name)
        finally:
            if container:
                await container.release()

    try:
        await asyncio.shield(created)
        container = Container(blueprint, name, output)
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
