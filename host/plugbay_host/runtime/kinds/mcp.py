"""Runs a plugin's MCP servers, and offers their tools as its own."""

import asyncio
import json
import socket
from collections import Counter
from functools import partial
from typing import Any

from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.kinds.mcp import MCP, Server
from plugbay_host.runtime.kinds.in_host import Declaration, InHostRunner
from plugbay_host.runtime.kinds.mcp_client import McpTools
from plugbay_host.runtime.kinds.mcp_links import Link, http_link, served_link, stdio_link
from plugbay_host.runtime.kinds.programs import Programs
from plugbay_host.runtime.kinds.start import Start
from plugbay_sdk.errors import CallFailed, ErrorCode


async def launch(start: Start) -> InHostRunner:
    return McpServers(start, await Programs.of(start))


class McpServers(InHostRunner):
    def __init__(self, start: Start, programs: Programs) -> None:
        super().__init__(start)
        self.programs = programs
        self._may_overlap = start.alone or self.generation.manifest.swap == "overlap"
        specs: dict[str, Server] = self.generation.manifest.specs[MCP]
        self._servers = [_Server(name, spec, self) for name, spec in specs.items()]
        self._by_tool: dict[str, _Server] = {}

    async def load(self, config: dict[str, Any]) -> list[Declaration]:
        await asyncio.gather(*(server.configure(config) for server in self._servers))
        if not self._may_overlap:
            # They have said what they offer. What they have read, the old ones may yet change.
            await asyncio.gather(*(server.kill() for server in self._servers if server.is_ours))
        names = Counter(each["name"] for server in self._servers for each in server.declarations())
        if twice := [name for name, count in names.items() if count > 1]:
            raise PlugbayError(f'two of its MCP servers have a tool {twice[0]!r}. Give one a "prefix"')
        return self._declarations()

    async def start(self) -> None:
        await asyncio.gather(*(server.connect() for server in self._servers))
        self.tools_changed()

    async def stop(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers))

    async def holdings(self) -> list[str]:
        return [f"the MCP server {server.name}" for server in self._servers if server.is_ours]

    async def config_updated(self, config: dict[str, Any]) -> None:
        await asyncio.gather(*(server.configure(config) for server in self._servers))
        self.tools_changed()

    async def invoke(self, kind: str, name: str, handler: str, kwargs: dict[str, Any], timeout: float) -> Any:
        if (server := self._by_tool.get(name)) is None:
            raise CallFailed(ErrorCode.E_PLUGIN_ERROR, f"Its MCP server no longer offers {name!r}.")
        return await server.call(handler, kwargs, timeout)

    def tools_changed(self) -> None:
        self.redeclare_or_warn(self._declarations())

    def _declarations(self) -> list[Declaration]:
        offered = [(server, each) for server in self._servers for each in server.declarations()]
        self._by_tool = {each["name"].strip(): server for server, each in offered}
        return [each for _, each in offered]


class _Server:
    def __init__(self, name: str, spec: Server, runner: McpServers) -> None:
        self.name = name
        self.is_ours = bool(spec.command)
        self._as_written = spec
        self._spec: Server | None = None
        self._runner = runner
        self._tools: McpTools | None = None
        self._connection: asyncio.Task[None] | None = None
        self._calls: set[asyncio.Task[Any]] = set()
        self._changing = asyncio.Lock()

    def declarations(self) -> list[Declaration]:
        return self._tools.declarations(self._as_written.prefix) if self._tools else []

    async def configure(self, config: dict[str, Any]) -> None:
        """Connect, or start over between two calls if a setting that it uses has changed."""
        spec = self._as_written.filled(partial(self._value_of, config))
        async with self._changing:
            if spec != self._spec:
                if self._calls:
                    await asyncio.wait(self._calls)
                await self.close()
                self._spec = spec
                await self._connect()

    async def connect(self) -> McpTools:
        async with self._changing:
            return await self._connect()

    async def call(self, name: str, kwargs: dict[str, Any], timeout: float) -> Any:
        tools = await self.connect()
        call = asyncio.current_task()
        assert call is not None
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        return await tools.call(name, kwargs, timeout)

    async def close(self) -> None:
        if self._tools and self._connection:
            self._tools.close()
            await asyncio.wait(
                [self._connection], timeout=self._runner.services.settings.runtime.unload_timeout / 2
            )
            await self.kill()

    async def kill(self) -> None:
        if self._connection:
            self._connection.cancel()
            await asyncio.wait([self._connection])

    async def _connect(self) -> McpTools:
        if self._tools and await self._tools.is_connected():
            return self._tools
        runner, before = self._runner, self._tools
        patience = runner.generation.limits.blocked_timeout
        tools = McpTools(self._link(), on_change=runner.tools_changed, on_loss=self._lost, patience=patience)
        self._connection = runner.spawn(tools.run())
        try:
            async with asyncio.timeout(runner.services.settings.runtime.load_timeout):
                await tools.ready()
        except TimeoutError:
            await self.kill()
            raise PlugbayError(f"the MCP server {self.name} did not start (runtime.load_timeout)") from None
        except PlugbayError as error:
            last_words = runner.generation.transcript.last_words() if self.is_ours else ""
            raise PlugbayError(f"the MCP server {self.name} {error}.{last_words}") from None
        self._tools = tools
        if before and before.declarations() != tools.declarations():
            runner.tools_changed()
        return tools

    def _link(self) -> Link:
        spec, programs = self._spec, self._runner.programs
        assert spec is not None
        if not self._as_written.url:
            on_print = partial(self._runner.generation.transcript.output, "info", "stdout")
            return stdio_link(programs.running(spec.command, spec.env, on_stdio=True), on_print)
        if not programs.policy.network:
            raise PlugbayError(f"the MCP server {self.name} is reached over the network, which is off for it")
        if not spec.command:
            return http_link(spec.url, spec.headers)
        port = _free_port()
        spec = spec.filled({"port": str(port)}.get)
        program = programs.running(spec.command, {"PORT": str(port)} | spec.env, on_stdio=False)
        return served_link(program, port, http_link(spec.url, spec.headers))

    def _lost(self, why: str) -> None:
        if self.is_ours:
            self._runner.fail(f"lost its MCP server {self.name}, which {why}")
        else:  # No restart of ours would bring it back.
            self._runner.generation.log(
                "warning", f"The MCP server {self.name} {why}. The next call retries."
            )

    def _value_of(self, config: dict[str, Any], name: str) -> str | None:
        if name == "data_dir":
            return str(self._runner.services.home.data_dir(self._runner.generation.plugin_id))
        if not name.startswith("config."):
            return None
        value: Any = config
        for key in name.split(".")[1:]:
            if not (isinstance(value, dict) and key in value):
                raise CallFailed(
                    ErrorCode.E_BAD_CONFIG,
                    f"the MCP server {self.name} uses ${{{name}}}, which is not set. Set it in config.toml",
                )
            value = value[key]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
