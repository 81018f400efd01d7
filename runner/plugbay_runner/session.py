"""The runner's side of the protocol: one plugin, driven by the host. docs/protocol.md lists the methods."""

import asyncio
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from time import monotonic
from typing import Any, TypedDict

from plugbay_runner.config import AppliedConfig, apply_config
from plugbay_runner.config_secrets import secret_names
from plugbay_runner.debugging import debugged
from plugbay_runner.exit import exit_as_asked
from plugbay_runner.failures import plugin_failure
from plugbay_runner.holdings import Holdings
from plugbay_runner.host_calls import HostCalls, current_call
from plugbay_runner.instance import Instance, Refused
from plugbay_runner.life import Life
from plugbay_runner.loader import import_plugin
from plugbay_runner.packages import use_environment
from plugbay_runner.routes import route_answer
from plugbay_runner.services import Services
from plugbay_runner.wire import PROTOCOL_VERSION, TrustingPeer
from plugbay_runner.workers import keep_socket_paths_short, prepare_workers
from plugbay_sdk import PluginContext, PluginPaths
from plugbay_sdk.errors import CallFailed, ErrorCode

# The last seconds of a job's timeout are for it to stop in.
JOB_GRACE = 5.0


class LoadRequest(TypedDict):
    id: str
    folder: str
    data_dir: str
    temp_dir: str
    packages: str | None
    sources: dict[str, bytes]
    config: dict[str, Any] | None
    capability_timeout: float
    debug_port: int | None


class Session:
    _folder: Path
    _instance: Instance
    _holdings: Holdings

    def __init__(self) -> None:
        self._peer = TrustingPeer(self)
        self._loop = asyncio.get_running_loop()
        self._finished = asyncio.Event()
        self._leaving = False
        self._life_step: asyncio.Task[Any] | None = None
        self._config_updates = asyncio.Lock()
        self._methods: dict[str, Callable[..., Awaitable[Any]]] = {
            "hello": self._hello,
            "load": self._load,
            "finish": self._finish,
            "configure": self._configure,
            "config_schema": self._config_schema,
            "config_secrets": self._config_secrets,
            "config_updated": self._config_updated,
        }

    @classmethod
    async def serve_on(cls, wire: socket.socket) -> None:
        session = cls()
        await session._loop.create_unix_connection(lambda: session._peer, sock=wire)
        session._holdings = Holdings(session._report_source_written)
        await session._finished.wait()
        if session._leaving:
            await session._unload_alone()

    # What the host asks of the plugin

    def serve(self, call_id: int, method: str, params: list[Any]) -> Coroutine[Any, Any, Any]:
        if method == "invoke":
            return self._invoke(call_id, *params)
        return self._manage(call_id, method, params)

    def notified(self, method: str, params: list[Any]) -> None:
        if method == "exit":
            self._finished.set()
        elif method == "leave":
            self._leaving = True
            self._peer.close()

    def disconnected(self, fault: str | None) -> None:
        if fault:
            print(f"The host sent {fault}.", file=sys.stderr)
        self._finished.set()

    async def _invoke(
        self, call_id: int, kind: str, name: str, handler: str, kwargs: dict[str, Any], timeout: float
    ) -> Any:
        current_call.set((call_id, monotonic() + timeout))
        found = self._instance.handler(kind, name, handler)
        try:
            if found.adapt:
                kwargs = found.adapt(kwargs)
        except CallFailed:
            raise
        except Exception as error:  # From a validator of the plugin's own.
            raise self._failure(error) from None
        try:
            if kind == "ROUTE":
                return await route_answer(self._instance.call(found, kwargs))
            if kind == "JOB":
                return await _within(timeout - JOB_GRACE, self._instance.call(found, kwargs))
            return await self._instance.call(found, kwargs)
        except BaseException as error:
            raise self._failure(error) from None

    async def _manage(self, call_id: int, method: str, params: list[Any]) -> Any:
        if method not in self._methods:
            raise CallFailed(ErrorCode.E_METHOD_NOT_ALLOWED, f"The runner has no method {method!r}.")
        current_call.set((call_id, 0.0))
        if method in ("start", "stop"):
            self._life_step = asyncio.current_task()
        try:
            return await self._methods[method](*params)
        except Refused as refusal:
            raise CallFailed(ErrorCode.E_PLUGIN_ERROR, str(refusal), refusal.details) from None
        except BaseException as error:
            if isinstance(error, CallFailed) and error.code is ErrorCode.E_BAD_CONFIG:
                raise
            raise self._failure(error, importing=method == "load") from None

    def _failure(self, error: BaseException, *, importing: bool = False) -> CallFailed:
        if isinstance(error, SystemExit):
            exit_as_asked(error)
        return plugin_failure(error, self._folder, importing=importing)

    async def _hello(self, host_version: int) -> int:
        return PROTOCOL_VERSION

    async def _load(self, request: LoadRequest) -> dict[str, Any]:
        """Everything up to, and not including, `on_load`."""
        self._folder = Path(request["folder"])
        os.chdir(request["data_dir"])
        os.environ["TMPDIR"] = request["temp_dir"]
        keep_socket_paths_short(request["temp_dir"])
        prepare_workers(request["id"], self._folder, request["packages"])
        use_environment(request["packages"])
        paths = PluginPaths(Path(request["data_dir"]), Path(request["temp_dir"]))

        self._holdings.places = (str(self._folder), request["data_dir"], request["temp_dir"])
        for_maibot = any(b"maibot_sdk" in source for source in request["sources"].values())
        with self._holdings.noting_reads():
            module = import_plugin(request["id"], self._folder, request["sources"])
            self._instance = instance = Instance(module, for_maibot=for_maibot)
        calls = HostCalls(self._peer, self._holdings, request["capability_timeout"])
        context = PluginContext(request["id"], calls.call, paths)
        instance.ask("_set_context", context)
        declared = {
            "config": await self._configure(request["config"]),
            "components": instance.ask("get_components", default=[]),
            "llm_providers": instance.ask("get_llm_providers", default=[]),
            "subscriptions": instance.ask("get_config_reload_subscriptions", default=[]),
        }
        services = Services(instance, context.logger, self._folder)
        life = Life(instance, services, self._holdings, calls, self._peer, self._folder)
        self._methods |= {
            "take_over": life.take_over,
            "start": life.start,
            "services": services.run_only,
            "holdings": life.holdings,
            "hand_over": life.hand_over,
            "stop": life.stop,
        }
        if port := request["debug_port"]:
            self._methods["start"] = debugged(life.start, port)
        return declared

    async def _configure(self, on_disk: dict[str, Any] | None) -> AppliedConfig:
        return apply_config(self._instance.plugin, on_disk, str(self._folder / "config.toml"))

    async def _config_schema(self, about: dict[str, str]) -> Any:
        return self._instance.ask("get_webui_config_schema", **about)

    async def _config_secrets(self) -> list[str]:
        return secret_names(self._instance.plugin)

    async def _config_updated(self, scope: str, config: dict[str, Any], version: str) -> None:
        if scope == "self":  # The plugin's own copy still has the types that the wire lacks.
            config = self._instance.ask("get_plugin_config_data", default=config)
        async with self._config_updates:
            await self._instance.lifecycle("on_config_update", scope, config, version)

    async def _finish(self) -> None:
        if running := set(self._peer.serving.values()) - {asyncio.current_task()}:
            await asyncio.wait(running)

    async def _unload_alone(self) -> None:
        """The host is out of reach, so calls to it fail at once. Files can still be saved."""
        if self._life_step:
            await asyncio.wait([self._life_step])
            if failure := (await self._methods["stop"]([]))["failure"]:
                print(f"on_unload raised:\n{failure}", file=sys.stderr)

    def _report_source_written(self, path: str) -> None:
        self._loop.call_soon_threadsafe(self._peer.notify, "wrote", [str(Path(path).absolute())])


async def _within(limit: float, job: Awaitable[Any]) -> Any:
    deadline = asyncio.timeout(limit)
    try:
        async with deadline:
            return await job
    except TimeoutError as error:
        if deadline.expired():
            error.args = (f"The job was cancelled at its limit of {limit:g} s. Raise it with timeout_ms=.",)
        raise
