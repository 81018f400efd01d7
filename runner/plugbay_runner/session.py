"""The runner's side of the protocol: one plugin, driven by the host. docs/protocol.md lists the methods."""

import asyncio
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from pathlib import Path
from time import monotonic
from typing import Any, TypedDict

from plugbay_runner.config import AppliedConfig, apply_config
from plugbay_runner.config_secrets import secret_names
from plugbay_runner.exit import exit_as_asked
from plugbay_runner.failures import plugin_failure
from plugbay_runner.holdings import Holdings
from plugbay_runner.instance import Instance, Refused
from plugbay_runner.loader import import_plugin
from plugbay_runner.packages import use_environment
from plugbay_runner.revival import Revival
from plugbay_runner.wire import PROTOCOL_VERSION, Peer
from plugbay_sdk import PluginContext, PluginPaths
from plugbay_sdk.errors import CallFailed, ErrorCode

# The host's call that the running code belongs to: its id and its deadline.
_current_call: ContextVar[tuple[int | None, float]] = ContextVar("current_call", default=(None, 0.0))

_DATABASE_READS = ("database.get", "database.count")
_RELOADS = ("component.reload_plugin", "component.load_plugin")
# The host bounds each step of these itself. Giving up sooner would make a retry do the work twice.
_BOUNDED_BY_HOST = ("send.", "llm.", "api.call", *_RELOADS)
_HOST_BOUND = 3600.0
# So that the handler's caller sees the handler's timeout, not that of a call made inside it.
_DEADLINE_MARGIN = 1.0
_CANCEL_GRACE = 1.0


class LoadRequest(TypedDict):
    id: str
    folder: str
    data_dir: str
    temp_dir: str
    packages: str | None
    sources: dict[str, bytes]
    config: dict[str, Any] | None
    capability_timeout: float


class Session:
    _folder: Path
    _instance: Instance
    _holdings: Holdings
    _revival: Revival
    _capability_timeout: float

    def __init__(self) -> None:
        self._peer = Peer(self)
        self._loop = asyncio.get_running_loop()
        self._finished = asyncio.Event()
        self._started = asyncio.Event()
        self._config_updates = asyncio.Lock()
        self._tasks_from_import: set[asyncio.Task[Any]] = set()
        self._awaiting_reload: dict[asyncio.Task[Any] | None, int | None] = {}
        self._methods: dict[str, Callable[..., Awaitable[Any]]] = {
            "hello": self._hello,
            "load": self._load,
            "start": self._start,
            "stop": self._stop,
            "finish": self._finish,
            "holdings": self._list_holdings,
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

    # What the host asks of the plugin

    def serve(self, call_id: int, method: str, params: list[Any]) -> Coroutine[Any, Any, Any]:
        if method == "invoke":
            return self._invoke(call_id, *params)
        return self._manage(call_id, method, params)

    def notified(self, method: str, params: list[Any]) -> None:
        if method == "exit":
            self._finished.set()

    def disconnected(self, fault: str | None) -> None:
        if fault:
            print(f"The host sent {fault}.", file=sys.stderr)
        self._finished.set()

    async def _invoke(
        self, call_id: int, kind: str, name: str, handler: str, kwargs: dict[str, Any], timeout: float
    ) -> Any:
        _current_call.set((call_id, monotonic() + timeout))
        function = self._instance.handler(kind, name, handler)
        try:
            return await self._instance.call(function, kwargs)
        except BaseException as error:
            raise self._failure(error) from None

    async def _manage(self, call_id: int, method: str, params: list[Any]) -> Any:
        if method not in self._methods:
            raise CallFailed(ErrorCode.E_METHOD_NOT_ALLOWED, f"The runner has no method {method!r}.")
        _current_call.set((call_id, 0.0))
        try:
            return await self._methods[method](*params)
        except Refused as refusal:
            raise CallFailed(ErrorCode.E_PLUGIN_ERROR, str(refusal)) from None
        except BaseException as error:
            if isinstance(error, CallFailed) and error.code is ErrorCode.E_BAD_CONFIG:
                raise
            raise self._failure(error) from None

    def _failure(self, error: BaseException) -> CallFailed:
        if isinstance(error, SystemExit):
            exit_as_asked(error)
        return plugin_failure(error, self._folder)

    async def _hello(self, host_version: int) -> int:
        return PROTOCOL_VERSION

    async def _load(self, request: LoadRequest) -> dict[str, Any]:
        """Everything up to, and not including, `on_load`."""
        self._folder = Path(request["folder"])
        self._capability_timeout = request["capability_timeout"]
        os.chdir(request["data_dir"])
        os.environ["TMPDIR"] = request["temp_dir"]
        use_environment(request["packages"])
        paths = PluginPaths(Path(request["data_dir"]), Path(request["temp_dir"]))

        self._holdings.places = (str(self._folder), request["data_dir"], request["temp_dir"])
        with self._holdings.noting_reads():
            module = import_plugin(request["id"], self._folder, request["sources"])
            self._instance = instance = Instance(module)
        instance.ask("_set_context", PluginContext(request["id"], self._call_host, paths))
        declared = {
            "config": await self._configure(request["config"]),
            "components": instance.ask("get_components", default=[]),
            "llm_providers": instance.ask("get_llm_providers", default=[]),
            "subscriptions": instance.ask("get_config_reload_subscriptions", default=[]),
        }
        self._tasks_from_import = self._background_tasks()
        self._revival = Revival(instance.plugin, str(self._folder), self._background_tasks)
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

    async def _start(self) -> bool:
        self._started.set()
        with self._holdings.noting_reads():
            await self._instance.lifecycle("on_load")
        await self._revival.after_load()
        return self._holdings.read

    async def _finish(self) -> None:
        if running := set(self._peer.serving.values()) - {asyncio.current_task()}:
            await asyncio.wait(running)

    async def _list_holdings(self) -> list[str]:
        held = {
            "an on_unload that does something": not self._instance.unloads_nothing(),
            "a background task": self._background_tasks(),
            "files it has written": self._holdings.may_have_written(),
        }
        return [what for what, found in held.items() if found] + self._holdings.resources()

    async def _stop(self, spared_calls: list[int]) -> dict[str, Any]:
        """Run `on_unload` and end leftover tasks, apart from those of calls that wait for this swap.

        `leftovers` names what only ending the process can free, or what `on_load` would not bring back.
        """
        failure = None
        self._revival.before_unload()
        from_import = any(not task.done() for task in self._tasks_from_import)
        try:
            await self._instance.lifecycle("on_unload")
        except (Exception, asyncio.CancelledError) as error:
            failure = plugin_failure(error, self._folder).details["traceback"]

        spared = [self._peer.serving.get(call_id) for call_id in spared_calls]
        spared += [task for task, call_id in self._awaiting_reload.items() if call_id in spared_calls]
        tasks = self._holdings.tasks(besides=[task for task in (asyncio.current_task(), *spared) if task])
        for task in tasks:
            task.cancel()
        stubborn = (await asyncio.wait(tasks, timeout=_CANCEL_GRACE))[1] if tasks else ()
        await asyncio.sleep(0)  # A transport closes its socket one loop turn after `close()`.

        leftovers = self._holdings.resources()
        if stubborn or from_import or self._instance.pool.jobs:
            leftovers.append("a task")
        if self._holdings.has_timers(besides=self._peer.sweeper):
            leftovers.append("a timer")
        if leftovers and spared_calls:  # The process has to stay for those calls, but its ports must go.
            self._holdings.drop_listeners()
        return {"failure": failure, "leftovers": leftovers}

    def _background_tasks(self) -> set[asyncio.Task[Any]]:
        current = asyncio.current_task()
        return self._holdings.tasks(besides=self._peer.serving.values()) - {current}

    # What the plugin asks of the host

    async def _call_host(self, capability: str, args: dict[str, Any], timeout_ms: int | None) -> Any:
        if not self._started.is_set():
            # Until then this may be a candidate that never serves, and it must leave no trace.
            await self._started.wait()
        call_id, deadline = _current_call.get()
        if capability.startswith("database."):
            self._holdings.used_database(writing=capability not in _DATABASE_READS)
        if timeout_ms is not None:
            timeout = timeout_ms / 1000
        elif capability.startswith(_BOUNDED_BY_HOST):
            timeout = _HOST_BOUND
        else:
            timeout = max(self._capability_timeout, deadline - monotonic() + _DEADLINE_MARGIN)
        answer = self._peer.request("call", [capability, args, call_id], timeout)
        if capability in _RELOADS:
            task = asyncio.current_task()
            self._awaiting_reload[task] = call_id
            answer.add_done_callback(lambda _: self._awaiting_reload.pop(task, None))
        try:
            return await answer
        except CallFailed as error:
            if error.code is ErrorCode.E_TIMEOUT:
                raise CallFailed(error.code, f"{capability} gave no answer within {timeout:.3g} s.") from None
            raise

    def _report_source_written(self, path: str) -> None:
        self._loop.call_soon_threadsafe(self._peer.notify, "wrote", [str(Path(path).absolute())])
