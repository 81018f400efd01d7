"""A runner on a worker, as its generation sees it: a process, and the transport of its wire."""

import asyncio
from typing import Any, Final

import anyio

from plugbay_host.cluster.cargo import Cargo
from plugbay_host.cluster.config_copy import ConfigOriginal
from plugbay_host.cluster.link import Kind, Tunnel
from plugbay_host.cluster.messages import Order, Started, Usage
from plugbay_host.cluster.roster import Member
from plugbay_host.errors import PlugbayError
from plugbay_host.plugins.config_file import MAX_CONFIG_BYTES
from plugbay_host.runtime.kinds.start import Start
from plugbay_host.runtime.launchers import Process
from plugbay_runner.start import Descriptors

_MAX_MESSAGE_BYTES: Final = 16 << 20
_MAX_TEXT: Final = 4000
# A start that takes longer shows as a step under way, which a stop can interrupt.
_PROMPT_SECONDS: Final = 2.0
_LEVELS: Final = ("debug", "info", "warning", "error", "critical")


class RemoteRunner(asyncio.Transport):
    pid = None

    def __init__(self, member: Member, start: Start) -> None:
        super().__init__()
        self.member = member
        self.worker = member.name
        self.usage = Usage()
        self.generation = start.generation
        self._start = start
        self._peer = start.generation.peer
        self._tunnel = Tunnel(member.link, next(member.keys), self, _MAX_MESSAGE_BYTES)
        self._replies: asyncio.Queue[tuple[int, Any]] = asyncio.Queue(maxsize=1000)
        self._exit: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._paths: dict[str, Any] = {}
        self._attached = self._closing = False
        # From `load` on, and never for a runner that is only inspected.
        self._config: ConfigOriginal | None = None
        self._tunnel.signal(Kind.OPEN)
        member.lost.add_done_callback(self._cut_off)

    async def prepare(self) -> None:
        """Have the worker fetch the files, build the environment, and start a runner that waits."""
        limit = self._start.services.settings.packages.install_timeout
        slow = asyncio.get_running_loop().call_later(
            _PROMPT_SECONDS, self._start.progress, f"Preparing on {self.worker}"
        )
        try:
            with anyio.move_on_after(limit):
                return await self._place_order(slow)
        finally:
            slow.cancel()
        raise PlugbayError(
            f"the worker {self.worker} did not start it within {limit:g} s. "
            "See that worker's log, or raise packages.install_timeout"
        )

    async def _place_order(self, slow: asyncio.TimerHandle) -> None:
        generation = self.generation
        cargo = await asyncio.to_thread(Cargo, generation.snapshot)
        order = Order(
            plugin_id=generation.plugin_id,
            files=cargo.files,
            code=cargo.code,
            grants=self._start.services.permissions.grants.get(generation.plugin_id),
            memory_mb=generation.limits.memory_mb,
        )
        self._tunnel.tell(Kind.ORDER, order.model_dump())
        while True:
            match await self._replies.get():
                case Kind.WANTED, list(names) if all(isinstance(n, str) and n in cargo.files for n in names):
                    await self._send(cargo, names)
                case Kind.PROGRESS, str(step):
                    slow.cancel()
                    self._start.progress(f"{step[:_MAX_TEXT]} on {self.worker}")
                case Kind.STARTED, Started() as started:
                    self._paths = started.model_dump(exclude={"pid", "warnings"})
                    for warning in started.warnings:
                        generation.warn(warning[:_MAX_TEXT])
                    generation.log("info", f"Started on the worker {self.worker}, as pid {started.pid}.")
                    return
                case _, why:
                    raise PlugbayError(f"on the worker {self.worker}, {str(why)[:_MAX_TEXT]}")

    async def _send(self, cargo: Cargo, names: list[str]) -> None:
        for name in names:
            data = await asyncio.to_thread(cargo.read, name)
            if self._closing:
                return
            self._tunnel.tell(Kind.FILE, data)
            await self._tunnel.emptied.wait()

    # As a launch, and as the process that it starts

    async def launch(self, descriptors: Descriptors) -> Process:
        raise PlugbayError("a runner on a worker takes no descriptors")

    def attach(self) -> Process:
        self._attached = True
        self._peer.connection_made(self)
        if self._closing:
            self._peer.connection_lost(None)
        return self

    def adapt(self, method: str, params: list[Any]) -> list[Any]:
        if method in ("load", "start", "configure") and self.generation.number:
            self._config = self._config or ConfigOriginal(self.generation.snapshot.folder, self._send_config)
            self._config.send()  # For a plugin that reads the file itself.
        return [params[0] | self._paths] if method == "load" else params

    def _send_config(self, content: bytes | None) -> None:
        if not self._closing:  # The tunnel may have been left in the middle of a message.
            self._tunnel.tell(Kind.CONFIG, content)

    async def _take_config(self, config: ConfigOriginal, lineage: list[Any], edited: bytes) -> None:
        warn = (self.generation.leader or self.generation).warn  # A replica's warnings show in no status.
        try:
            if not await config.take(lineage, edited):
                warn(
                    f"It changed its config on {self.worker} while the file here changed too. "
                    f"The file here is in force. Copy what you need from {config.outvoted}."
                )
        except (PlugbayError, OSError) as error:
            warn(f"What it wrote to its config stays on {self.worker}: {error}")

    def dump_stack(self) -> None:
        self._tunnel.signal(Kind.STACK)

    def kill(self) -> None:
        if not (self._closing or self._exit.done()):
            self._tunnel.signal(Kind.KILL)
        self._disconnect()

    async def wait(self) -> int | None:
        """Without word from the worker, only the end of its lease shows that the process is gone."""
        endings: list[asyncio.Future[Any]] = [self._exit, self.member.lost]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        if self._exit.done():
            return self._exit.result()
        await self.member.fenced.wait()
        return None

    def release(self) -> None:
        self.kill()
        self._tunnel.close()
        self.member.lost.remove_done_callback(self._cut_off)

    # As the wire's transport

    def write(self, data: Any) -> None:
        self._tunnel.write(data)

    def abort(self) -> None:
        self.kill()

    def is_closing(self) -> bool:
        return self._closing

    def pause_reading(self) -> None:
        self._tunnel.pause()

    def resume_reading(self) -> None:
        self._tunnel.resume()

    def get_write_buffer_size(self) -> int:
        return self._tunnel.backlog

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        """The tunnel's window is the limit."""

    # As the tunnel's end

    def on_wire(self, data: bytes) -> None:
        if self._attached and not self._closing:
            self._peer.data_received(data)

    def on_pressure(self, full: bool) -> None:
        if self._attached and not self._closing:
            (self._peer.pause_writing if full else self._peer.resume_writing)()

    def on_message(self, kind: int, value: Any) -> None:
        match kind, value:
            case Kind.OUTPUT, [str(level), str(source), str(text)]:
                source = "logging" if source == "host" else source
                self.generation.transcript.output(level if level in _LEVELS else "info", source, text)
            case Kind.USAGE, _:
                self.usage = Usage.model_validate(value)
                if self._config:
                    self._config.check()
            case Kind.EDITED, [list(lineage), bytes(edited)] if len(edited) <= MAX_CONFIG_BYTES:
                if self._config:
                    self._start.services.background.spawn(self._take_config(self._config, lineage, edited))
            case Kind.EXIT, int() | None:
                self._exit.set_result(value)
                self._tunnel.close()
                self._reply(Kind.REFUSED, "its runner ended")
                self._disconnect()
            case Kind.STARTED, _:
                self._reply(kind, Started.model_validate(value))
            case _:
                self._reply(kind, value)

    def _reply(self, kind: int, value: Any) -> None:
        if self._replies.full():
            self._replies.get_nowait()
        if not self._attached:
            self._replies.put_nowait((kind, value))

    def _cut_off(self, lost: asyncio.Future[str]) -> None:
        if not self._exit.done():
            self._reply(Kind.REFUSED, f"the link ended: {lost.result()}")
            self.generation.cut_off(f"was lost with the worker {self.worker} ({lost.result()})")
            self._disconnect()

    def _disconnect(self) -> None:
        if not self._closing:
            self._closing = True
            self._tunnel.discard()
            if self._attached:
                asyncio.get_running_loop().call_soon(self._peer.connection_lost, None)
