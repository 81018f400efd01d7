"""A runner without a process: host code that answers the wire on a plugin's behalf."""

import asyncio
import os
import socket
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from contextvars import ContextVar
from typing import Any, Final

from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.components import BadDeclaration, ComponentKey, parse_components
from plugbay_host.runtime.generation import Phase
from plugbay_host.runtime.kinds.start import Start
from plugbay_host.runtime.launchers import Process
from plugbay_runner.start import Descriptors
from plugbay_runner.wire import PROTOCOL_VERSION, Peer, TrustingPeer
from plugbay_sdk.errors import CallFailed, ErrorCode

Declaration = dict[str, Any]

_METHODS: Final = ("hello", "load", "start", "stop", "invoke", "holdings", "config_updated")
_serving: ContextVar[int | None] = ContextVar("serving", default=None)


class InHostRunner:
    """Override the protocol's methods that the kind needs. They may raise `CallFailed` or a `PlugbayError`.

    It runs on the host's loop, so it executes no plugin code and never blocks. One subclass serves both as
    a generation's runner and beside one.
    """

    pid = None

    def __init__(self, start: Start) -> None:
        self.generation = start.generation
        self.services = start.services
        # Closed when the generation ends, however it does.
        self.resources = AsyncExitStack()
        self.declared: set[ComponentKey] = set()
        self._republish = start.republish
        self._peer: Peer | None = None
        self._working: set[asyncio.Task[Any]] = set()
        self._disconnected = asyncio.Event()

    # The protocol

    async def hello(self, version: int) -> int:
        return PROTOCOL_VERSION

    async def load(self, config: dict[str, Any]) -> list[Declaration]:
        """Declare its components, while the old generation still serves. `config` has been validated."""
        return []

    async def start(self) -> None:
        """Begin to work. In a rollback it follows `stop`."""

    async def stop(self) -> None:
        """Let go of what `holdings` names."""

    async def invoke(self, kind: str, name: str, handler: str, kwargs: dict[str, Any], timeout: float) -> Any:
        raise CallFailed(ErrorCode.E_METHOD_NOT_ALLOWED, f"It has no {kind.lower()} {name!r}.")

    async def holdings(self) -> list[str]:
        """Why a successor cannot start before this one has stopped."""
        return []

    async def config_updated(self, config: dict[str, Any]) -> None:
        """The operator has changed its config, validly."""

    # For subclasses

    async def call(self, capability: str, **arguments: Any) -> Any:
        """Use a capability as the plugin, within its manifest and its limits."""
        return await asyncio.ensure_future(
            self.generation.serve(0, "call", [capability, arguments, _serving.get()])
        )

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """A task that is cancelled when the generation ends, before `resources` are closed."""
        task = self.services.background.spawn(work)
        self._own(task)
        return task

    def redeclare(self, declarations: list[Declaration]) -> None:
        """Replace its components. Another runner's of the same name stay. Raises `BadDeclaration`."""
        generation = self.generation
        if generation.phase in (Phase.IMPORTING, Phase.ENDED):  # Not yet loaded, or no longer.
            return
        others = {key: each for key, each in generation.components.items() if key not in self.declared}
        ours = parse_components(generation.plugin_id, declarations)
        self.declared = ours.keys() - others.keys()
        generation.components = others | {key: each for key, each in ours.items() if key in self.declared}
        self._republish()

    def redeclare_or_warn(self, declarations: list[Declaration]) -> None:
        """For a change that nobody waits for, and that should not cost it the components it has."""
        try:
            self.redeclare(declarations)
        except BadDeclaration as error:
            self.generation.warn(f"Its new list of tools is ignored: {error}")

    def fail(self, why: str) -> None:
        """Crash, so that supervision takes over. `why` completes the sentence "The runner ..."."""
        self.generation.kill(why)

    # As a wire service

    async def serve(self, call_id: int, method: str, params: list[Any]) -> Any:
        if method not in _METHODS:
            raise CallFailed(ErrorCode.E_METHOD_NOT_ALLOWED, f"The runner has no method {method!r}.")
        _serving.set(call_id)
        if task := asyncio.current_task():
            self._own(task)
        try:
            return await self._answer(method, params)
        except (PlugbayError, OSError) as error:
            if isinstance(error, CallFailed):
                raise
            raise CallFailed(ErrorCode.E_PLUGIN_ERROR, str(error)) from None

    async def _answer(self, method: str, params: list[Any]) -> Any:
        match method, params:
            case "load", [request]:
                declarations = await self.load(request["config"])
                self.declared = set(parse_components(self.generation.plugin_id, declarations))
                return {"components": declarations}
            case "stop", _:
                return await self.stop()
            case "config_updated", [scope, config, _]:
                return await self.config_updated(config) if scope == "self" else None
        return await getattr(self, method)(*params)

    def notified(self, method: str, params: list[Any]) -> None:
        if method == "exit":
            self.kill()

    def disconnected(self, fault: str | None) -> None:
        self._disconnected.set()

    # As a launch, and as the process that it starts

    async def launch(self, descriptors: Descriptors) -> Process:
        self._peer = peer = TrustingPeer(self)
        wire = socket.socket(fileno=os.dup(descriptors.wire))
        await asyncio.get_running_loop().create_unix_connection(lambda: peer, sock=wire)
        return self

    def kill(self) -> None:
        if self._peer:
            self._peer.close()

    async def wait(self) -> int | None:
        await self._disconnected.wait()
        return None

    async def close(self) -> None:
        while working := {task for task in self._working if not task.done()}:
            for task in working:
                task.cancel()
            await asyncio.wait(working)
        await self.resources.aclose()

    def _own(self, task: asyncio.Task[Any]) -> None:
        self._working.add(task)
        task.add_done_callback(self._working.discard)
