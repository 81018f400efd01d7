"""One generation: an immutable snapshot and the runner process that executes it."""

import asyncio
import os
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from enum import StrEnum
from pathlib import Path
from time import monotonic
from types import NoneType
from typing import TYPE_CHECKING, Any, Final, Protocol

import anyio

from plugbay_host.errors import PlugbayError, failing
from plugbay_host.logs import PluginLogs
from plugbay_host.plugins.environments import Environment
from plugbay_host.plugins.snapshot import Snapshot
from plugbay_host.runtime.allowance import Allowance
from plugbay_host.runtime.cause import Cause, current_cause
from plugbay_host.runtime.channels import describe_exit, open_channels
from plugbay_host.runtime.components import Component, ComponentKey
from plugbay_host.runtime.host_peer import HostPeer
from plugbay_host.runtime.launchers import Launch, Process
from plugbay_host.runtime.meter import Meter
from plugbay_host.runtime.output import OutputPipe
from plugbay_host.runtime.pulse import Pulse
from plugbay_host.runtime.remote import Remote
from plugbay_host.runtime.transcript import Transcript
from plugbay_host.settings.limits import Limits
from plugbay_runner.wire import STACK_SIGNAL
from plugbay_runner.wire.guarded import MAX_HELD_BYTES
from plugbay_sdk.errors import CallFailed, ErrorCode

if TYPE_CHECKING:
    from plugbay_host.runtime.gate import Gate
    from plugbay_host.runtime.trace import Step

_EXIT_GRACE: Final = 2.0
_MAX_PATH: Final = 4096
_NOT_A_CALL: Final[list[Any]] = [None, None, None]
# The calls that a replica may take. Jobs, services, gateways and the rest run in one place.
_SPREAD: Final = frozenset({"TOOL", "ACTION", "COMMAND", "API", "HOOK_HANDLER", "EVENT_HANDLER", "ROUTE"})


class Phase(StrEnum):
    IMPORTING = "importing"
    STANDBY = "standby"
    LOADING = "loading"
    LOADED = "loaded"
    UNLOADING = "unloading"
    ENDED = "ended"


# Which generation serves is the plugin's business; this is only what the runner is doing.
# After `on_unload` a generation stands by again, because a rollback may load it once more.
TRANSITIONS: Final = {
    Phase.IMPORTING: {Phase.STANDBY, Phase.ENDED},
    Phase.STANDBY: {Phase.LOADING, Phase.ENDED},
    Phase.LOADING: {Phase.LOADED, Phase.ENDED},
    Phase.LOADED: {Phase.UNLOADING, Phase.ENDED},
    Phase.UNLOADING: {Phase.STANDBY, Phase.ENDED},
    Phase.ENDED: {Phase.ENDED},
}
IN_LIFECYCLE_METHOD: Final = (Phase.LOADING, Phase.UNLOADING)
ACTIVE: Final = (Phase.LOADED, *IN_LIFECYCLE_METHOD)

# Takes the caller, a capability's name and its raw arguments.
CapabilityServer = Callable[["Generation", str, dict[str, Any]], Awaitable[Any]]


class Owner(Protocol):
    meter: Meter
    allowance: Allowance
    # Its generations that have a process.
    runners: set[Generation]

    def lost(self, generation: Generation) -> None:
        """The connection closed. Called before any of its calls fails."""

    def wrote_source(self, path: Path) -> None: ...


class Generation:
    def __init__(
        self,
        number: int,
        snapshot: Snapshot,
        logs: PluginLogs,
        capabilities: CapabilityServer,
        owner: Owner | None,
        environment: Environment | None = None,
    ) -> None:
        self.number = number
        self.snapshot = snapshot
        self.environment = environment
        self.manifest = snapshot.manifest
        self.plugin_id = snapshot.manifest.id
        self.phase = Phase.IMPORTING
        self.pid: int | None = None
        self.components: dict[ComponentKey, Component] = {}
        self.llm_providers: list[dict[str, Any]] = []
        self.subscriptions: frozenset[str] = frozenset()
        # The file that its config came from (None if there was none), and that config in full.
        self.config_on_disk: dict[str, Any] | None = None
        self.config: dict[str, Any] = {}
        self.default_config: dict[str, Any] = {}
        # For a kind that needs a new generation for a new config, or that declares how slowly it starts.
        self.config_is_fixed = False
        self.extra_load_time = 0.0
        # Calls that wait for a reload, which therefore cannot wait for them.
        self.parked: set[int] = set()
        # The gates at which calls that it waits for are being held.
        self.held_at: Counter[Gate] = Counter()
        # Why the process ended, once it has, and whether the host chose that.
        self.ending = ""
        self.dismissed = False
        # The id of its latest `on_load` or `on_unload` call.
        self.lifecycle_call: int | None = None
        self.meter = owner.meter if owner else Meter()
        self.allowance = owner.allowance if owner else Allowance(Limits())
        self.limits = self.allowance.limits
        self.transcript = Transcript(logs, self.plugin_id, number, self.limits.log_rate)
        self.warnings = self.transcript.warnings
        self.log = self.transcript.note
        self.warn = self.transcript.warn
        self._owner = owner
        self._capabilities = capabilities
        self.peer = self._peer = HostPeer(self)
        # As `Peer.request`. A kind of plugin may put a mediator in between.
        self.send: Callable[..., Awaitable[Any]] = self._peer.request
        # What was made for it, and goes when it does.
        self.resources = AsyncExitStack()
        # The processes that serve beside its runner, such as MCP servers.
        self.other_pids: set[int] = set()
        # Set by whoever places it on a worker.
        self.remote: Remote | None = None
        self.was_cut_off = False
        # The runners that share its calls; or, if it is one of those, the generation that it follows.
        self.replicas: list[Generation] = []
        self.leader: Generation | None = None
        self._turns = 0
        self._process: Process | None = None
        self.pulse = Pulse(self, self._peer)
        self._max_in_flight = self.limits.calls_in_flight
        self._pipes: list[OutputPipe] = []
        self._gone = asyncio.Event()
        self._activity = asyncio.Event()

    # The process

    @property
    def pids(self) -> list[int]:
        return [*([self.pid] if self.pid else []), *self.other_pids]

    async def run(self, launcher: Launch, connected: asyncio.Future[None]) -> None:
        """Own the process, its connection and its pipes until it is gone."""
        code = None
        try:
            with ExitStack() as ours:
                process = await self._launch(launcher, ours)
                exited = asyncio.create_task(process.wait())
                try:
                    if not connected.done():
                        connected.set_result(None)
                    await asyncio.shield(exited)
                finally:
                    # Also takes whatever the plugin started and left running.
                    process.kill()
                    code = await exited
                for pipe in self._pipes:
                    await pipe.drain()
        except (OSError, PlugbayError) as error:
            self.ending = f"could not be started ({error})"
        finally:
            self.ending = self.ending or describe_exit(code)
            await self.release()
            if not connected.done():
                connected.set_exception(self.death())

    async def _launch(self, launcher: Launch, ours: ExitStack) -> Process:
        process = self.remote.attach() if self.remote else await self._launch_here(launcher, ours)
        self._process, self.pid = process, process.pid
        if self._owner:
            self._owner.runners.add(self)
            ours.callback(self._owner.runners.discard, self)
        if self.ending:
            process.kill()
        return process

    async def _launch_here(self, launcher: Launch, ours: ExitStack) -> Process:
        with ExitStack() as theirs:
            wire, self._pipes, descriptors = open_channels(ours, theirs, self.transcript.output)
            await asyncio.get_running_loop().create_unix_connection(lambda: self._peer, sock=wire)
            ours.callback(self._peer.close)
            return await launcher.launch(descriptors)

    async def release(self) -> None:
        """The end of `run`, and all of it if there will be no process to wait for."""
        self.enter(Phase.ENDED)
        try:
            with anyio.CancelScope(shield=True):
                await self.resources.aclose()
        except (OSError, PlugbayError) as error:
            self.log("error", f"What it used could not all be removed: {error}")
        finally:
            self.transcript.report_dropped()
            self._gone.set()

    def kill(self, why: str = "") -> None:
        """End the process now. `why` completes the sentence "The runner ..."."""
        if not self._gone.is_set():
            self.ending = self.ending or why
            if self._process:
                self._process.kill()

    def cut_off(self, why: str) -> None:
        """Its worker cannot be reached. That is no fault of the plugin's, and the process may live on."""
        self.was_cut_off = not self.ending
        self.ending = self.ending or why

    def dump_stack(self) -> None:
        if self.remote:
            self.remote.dump_stack()
        elif self.pid:
            with suppress(OSError):
                os.kill(self.pid, STACK_SIGNAL)

    async def end(self, *, gracefully: bool = False) -> None:
        """Return once the process is gone, and its ports and locks with it."""
        self.dismissed = self.dismissed or not (self.ending or self.phase is Phase.ENDED)
        if gracefully and self.phase is not Phase.ENDED:
            self._peer.notify("exit", [])
            with anyio.move_on_after(_EXIT_GRACE):
                await self._gone.wait()
        self.kill("was stopped by the host" if self.dismissed else "")
        with anyio.CancelScope(shield=True):
            await self._gone.wait()

    def enter(self, phase: Phase) -> None:
        if self.phase is Phase.ENDED and phase is not Phase.ENDED:
            raise self.death()
        assert phase in TRANSITIONS[self.phase], f"{self.plugin_id}: {self.phase} to {phase}"
        self.phase = phase

    def death(self) -> CallFailed:
        return CallFailed(
            ErrorCode.E_DISCONNECTED,
            f"The runner of {self.plugin_id} (generation {self.number}) {self.ending or 'disconnected'}."
            f"{self.transcript.last_words()}",
        )

    # Calls into the plugin

    def invoke(
        self,
        component: Component,
        kwargs: dict[str, Any],
        timeout: float,
        *,
        secret: str = "",
        meanwhile: Callable[[], object] | None = None,
    ) -> Awaitable[Any]:
        """Call a handler. A runner gets the call now; await its value or its CallFailed in this loop turn.

        The component's own timeout, if it declares one, replaces `timeout`.
        `meanwhile` runs once the call is on its way, and before the host sees anything that it causes.
        """
        if self.replicas and (replica := self.least_busy(component)) is not self:
            return replica.invoke(component, kwargs, timeout, secret=secret, meanwhile=meanwhile)
        if len(self._peer.pending) >= self._max_in_flight:
            self.meter.errors += 1
            self.meter.observe(0.0)
            return failing(CallFailed(ErrorCode.E_UNAVAILABLE, f"{self.plugin_id} {self._too_many()}."))
        timeout = component.timeout or timeout
        params = [component.type, component.name, component.handler, kwargs, timeout]
        cause, started = current_cause.get(), monotonic()
        step = None
        if cause and cause.trace:
            step = cause.trace.begin(component, self.number, cause.depth, started)
        try:
            in_host = component.in_host
            answer = in_host(kwargs) if in_host else self.send("invoke", params, timeout, cause)
            if meanwhile:
                meanwhile()
        except CallFailed as error:
            answer = failing(error)
        return self._outcome(answer, component, timeout, started, step, secret)

    async def _outcome(
        self,
        answer: Awaitable[Any],
        component: Component,
        timeout: float,
        started: float,
        step: Step | None,
        secret: str,
    ) -> Any:
        failure = None
        try:
            return await answer
        except CallFailed as error:
            self.meter.errors += 1
            failure = await self._explain(error, f"{component.type.lower()} {component.full_name}", timeout)
        finally:
            self.meter.observe(seconds := monotonic() - started)
            if step:
                step.end(1000 * seconds, (failure.code if secret else failure.message) if failure else None)
        if "traceback" in failure.details:
            report = f"{component.name} raised:\n{failure.details['traceback']}".rstrip()
            self.log("error", report.replace(secret, "[secret]") if secret else report)
        raise failure

    def least_busy(self, component: Component) -> Generation:
        """Itself or a replica. Once it has ended, its replicas go on until there is a successor."""
        if component.type not in _SPREAD or component.metadata.get("dynamic"):
            return self
        ready = [each for each in (self, *self.replicas) if each.phase is Phase.LOADED]
        if not ready or self.phase not in (Phase.LOADED, Phase.ENDED):
            return self
        self._turns = first = (self._turns + 1) % len(ready)
        return min(ready[first:] + ready[:first], key=lambda each: len(each._peer.pending))

    async def request(self, method: str, params: list[Any], timeout: float, doing: str) -> Any:
        """Any other method of the protocol. `doing` names it in errors."""
        if method in ("load", "start"):
            timeout += self.extra_load_time
        try:
            answer = self.send(method, self.remote.adapt(method, params) if self.remote else params, timeout)
            if method in ("start", "stop"):
                self.lifecycle_call = self._peer.last_id
            return await answer
        except CallFailed as error:
            raise await self._explain(error, doing, timeout) from None

    async def _explain(self, error: CallFailed, what: str, timeout: float) -> CallFailed:
        if error.code is ErrorCode.E_TIMEOUT:
            return CallFailed(error.code, f"The {what} did not finish within its limit of {timeout:g} s.")
        if self._peer.closed and error.code is ErrorCode.E_DISCONNECTED:
            if self.was_cut_off:
                unknown = f"Outcome unknown: the {what} may have run, and is not repeated."
                return CallFailed(error.code, f"{unknown} {self.death().message}", {"outcome": "unknown"})
            await self._gone.wait()
            return self.death()
        error = self.transcript.redaction.of_failure(error)
        if error.code in (ErrorCode.E_DISCONNECTED, ErrorCode.E_UNAVAILABLE):
            # Only the host may say that a call never ran, because callers then try it elsewhere.
            return CallFailed(ErrorCode.E_PLUGIN_ERROR, error.message, error.details)
        return error

    def is_running(self, call_id: int | None) -> bool:
        return call_id in self._peer.pending

    def running_calls(self, *, parked_too: bool = False) -> set[int]:
        return self._peer.pending.keys() - (() if parked_too else self.parked)

    def park(self, call_id: int) -> None:
        self.parked.add(call_id)
        self._activity.set()

    async def until(self, condition: Callable[[], bool]) -> None:
        """Wait for a condition on the running calls. Until someone does, calls pay nothing for it."""
        self._peer.on_settled = self._activity.set
        while not condition():
            self._activity.clear()
            await self._activity.wait()

    # Calls from the plugin

    async def serve(self, call_id: int, method: str, params: list[Any]) -> Any:
        capability, args, within = params if method == "call" and len(params) == 3 else _NOT_A_CALL
        if not (type(capability) is str and type(args) is dict and type(within) in (int, NoneType)):
            raise CallFailed(
                ErrorCode.E_METHOD_NOT_ALLOWED,
                f"The host has one method, call(capability, arguments, cause); got {method!r}.",
            )
        running = self._peer.pending.get(within)
        parent: Cause | None = running[2] if running else None
        depth = parent.depth + 1 if parent else 1
        # A call that waited for a handover goes on after `on_unload`.
        may_call = self.phase in ACTIVE or (running is not None and self.lifecycle_call is not None)
        if refusal := self._refusal(may_call, depth):
            raise CallFailed(ErrorCode.E_METHOD_NOT_ALLOWED, f"{capability[:100]} was refused: {refusal}")
        if delay := self.allowance.capability_calls.borrow():
            self.warn("Its calls to the host are being slowed down to limits.capability_rate.")
            await asyncio.sleep(delay)
        self.meter.capability_calls += 1
        current_cause.set(Cause(self, within, parent, depth, parent.trace if parent else None))
        return await self._capabilities(self, capability, args)

    def _refusal(self, may_call: bool, depth: int) -> str | None:
        if not may_call:
            return f"generation {self.number} of {self.plugin_id} is not loaded."
        if depth > (most := self.limits.nesting):
            return f"calls are nested more than {most} deep. Look for a handler that causes itself."
        if len(self._peer.serving) > self._max_in_flight:
            return f"{self.plugin_id} {self._too_many()}. Make fewer at once."
        if self._peer.held_bytes > MAX_HELD_BYTES:
            return f"its unfinished calls hold over {MAX_HELD_BYTES >> 20} MiB. Make fewer at once."
        return None

    def _too_many(self) -> str:
        return f"already has {self._max_in_flight:,} unfinished calls (limits.calls_in_flight)"

    def notified(self, method: str, params: list[Any]) -> None:
        match method, params:
            case "wrote", [str(path)] if self._owner and len(path) <= _MAX_PATH:
                self._owner.wrote_source(Path(path))

    def disconnected(self, fault: str | None) -> None:
        self.kill(f"sent {fault}, and was stopped" if fault else "")
        self.enter(Phase.ENDED)
        if self._owner:
            self._owner.lost(self)
