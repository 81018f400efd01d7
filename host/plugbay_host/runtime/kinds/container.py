"""Serves a container's MCP tools and its page as a generation's components.

What always holds:

- Nothing is built or run without consent, nor for a generation that is only inspected.
- One container at a time has the plugin's data, so every swap is a handover.
- Before the old container is touched, the new image has passed its health check on empty data.
"""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.container_spec import ContainerSpec
from plugbay_host.plugins.kinds.container import CONTAINER, missing_file, require_runnable
from plugbay_host.runtime.containers import page
from plugbay_host.runtime.containers.blueprint import Blueprint
from plugbay_host.runtime.containers.build import provide_image
from plugbay_host.runtime.containers.container import Container, running
from plugbay_host.runtime.containers.engine import Engine
from plugbay_host.runtime.containers.limits import shortfalls
from plugbay_host.runtime.kinds.in_host import Declaration, InHostRunner
from plugbay_host.runtime.kinds.mcp_client import McpTools
from plugbay_host.runtime.kinds.start import Start
from plugbay_sdk.errors import CallFailed, ErrorCode

# A lost connection usually means that the container is exiting, and its exit code says more.
_EXIT_PATIENCE: Final = 2.0
_OPEN_PORT: Final = (
    "Any program on this machine can call its container's tools. Use rootless Podman without the host's "
    "network, or have the server refuse requests without `Authorization: Bearer $PLUGBAY_TOKEN`."
)


async def launch(start: Start) -> InHostRunner:
    generation, services = start.generation, start.services
    spec: ContainerSpec = generation.manifest.specs[CONTAINER]
    if generation.number == 0:
        return _Inspected(start)
    require_runnable(generation.manifest, generation.snapshot.sources, services.settings.containers)
    services.permissions.require_privileges(generation.manifest)
    if not (await start.policy()).network:
        raise PlugbayError(
            f"a container is reached over its network, which is off. Run `plugbay allow {spec.id} --network`"
        )
    engine = await services.depot.engine()
    for warning in shortfalls(spec.resources, services.settings.containers, engine.traits):
        generation.warn(warning)
    return ContainerRunner(start, spec, engine, await provide_image(start, engine, spec.build))


class _Inspected(InHostRunner):
    async def load(self, config: dict[str, Any]) -> list[Declaration]:
        manifest = self.generation.manifest
        spec = manifest.specs[CONTAINER]
        if problem := missing_file(spec, self.generation.snapshot.sources):
            raise PlugbayError(f"{manifest.file}: {problem}")
        return []


@dataclass(frozen=True, slots=True)
class _Server:
    container: Container
    tools: McpTools
    # Why the connection was lost, once it is.
    lost: asyncio.Future[str]


class ContainerRunner(InHostRunner):
    _blueprint: Blueprint
    _server: _Server
    _watch: asyncio.Task[None]

    def __init__(self, start: Start, spec: ContainerSpec, engine: Engine, image: str) -> None:
        super().__init__(start)
        self._spec, self._engine, self._image = spec, engine, image
        # On the machine's own network, the old container still has the port.
        self._needs_trial = not start.alone and spec.permissions.network == "bridge"
        self.generation.config_is_fixed = True
        self.generation.extra_load_time = 2 * spec.mcp.startup_timeout_ms / 1000

    async def load(self, config: dict[str, Any]) -> list[Declaration]:
        self._blueprint = Blueprint(self.services.depot, self._engine, self._spec, self._image, config)
        if not self._needs_trial:
            return []
        self.services.trees.mkdir(exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=self.services.trees))
        try:
            async with self._serving(scratch, "trial") as trial:
                return self._declarations(trial.tools)
        finally:
            await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)

    async def holdings(self) -> list[str]:
        return ["its container's data"]

    async def start(self) -> None:
        folder = self.services.home.data_dir(self._spec.id)
        self._server = server = await self.resources.enter_async_context(self._serving(folder, "live"))
        self._watch = self.spawn(self._supervise(server))
        if await server.container.is_open_to_others():
            self.generation.warn(_OPEN_PORT)
        self.services.page_readers[self.generation] = page.reader(self._spec, server.container)
        self.redeclare(self._declarations(server.tools))
        await self.services.publisher.check(self.generation)

    async def stop(self) -> None:
        self._watch.cancel()
        await self._server.container.stop()
        await self.resources.aclose()

    async def invoke(self, kind: str, name: str, handler: str, kwargs: dict[str, Any], timeout: float) -> Any:
        if kind != "TOOL":
            raise CallFailed(ErrorCode.E_METHOD_NOT_ALLOWED, f"A container has no {kind.lower()} to call.")
        return await self._server.tools.call(handler, kwargs, timeout)

    @asynccontextmanager
    async def _serving(self, folder: Path, role: str) -> AsyncIterator[_Server]:
        mcp = self._spec.mcp
        async with running(self._blueprint, folder, role, self.generation.transcript.output) as container:
            lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
            tools = McpTools(
                container.link(),
                on_change=lambda: self.redeclare_or_warn(self._declarations(tools)),
                on_loss=lost.set_result,
                patience=mcp.request_timeout_ms / 1000,
                patience_setting="mcp.requestTimeoutMs",
            )
            connection = self.spawn(tools.run())
            try:
                await _ready(tools, container, mcp.path, mcp.startup_timeout_ms / 1000)
                yield _Server(container, tools, lost)
            finally:
                connection.cancel()

    async def _supervise(self, server: _Server) -> None:
        container = server.container
        down = self.spawn(container.until_lost())
        try:
            await asyncio.wait([down, server.lost], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([down], timeout=_EXIT_PATIENCE)
            why = down.result() if down.done() else server.lost.result()
            self.fail(f"lost its container, which {why}")
        finally:
            down.cancel()

    def _declarations(self, tools: McpTools) -> list[Declaration]:
        offered = tools.declarations()
        for tool in offered:
            tool["metadata"]["timeout_ms"] = self._spec.mcp.request_timeout_ms
        has_files = self.generation in self.services.page_readers  # Not during a trial.
        return offered + (page.declarations(self._spec) if has_files else [])


async def _ready(tools: McpTools, container: Container, path: str, limit: float) -> None:
    problem = f"did not list its tools in {limit:g} s (mcp.startupTimeoutMs)"
    with anyio.move_on_after(limit):
        try:
            return await tools.ready()
        except PlugbayError as error:
            problem = str(error)
    raise PlugbayError(f"its container's MCP server at {path} {problem}.{container.output}")
