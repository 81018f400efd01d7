"""One runner on this worker: its files, its environment, its process, and the tunnel to its generation."""

import asyncio
import os
from collections import defaultdict, deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, Final, cast

import anyio

from plugbay_host.cluster.cargo import MAX_BYTES, Berth
from plugbay_host.cluster.config_copy import ConfigCopy
from plugbay_host.cluster.link import WINDOW, Kind, Link, Tunnel
from plugbay_host.cluster.messages import Order, Started, Usage
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.logs import get_logger
from plugbay_host.plugins.environments import Environments
from plugbay_host.plugins.permissions import Permissions
from plugbay_host.plugins.snapshot import Snapshot, take_snapshot
from plugbay_host.runtime.background import Background
from plugbay_host.runtime.channels import open_channels
from plugbay_host.runtime.footprint import Footprint, offer_to_oom_killer
from plugbay_host.runtime.launchers import Launcher, Process, Spawner
from plugbay_host.runtime.output import OutputPipe
from plugbay_runner import start
from plugbay_runner.sandbox import unenforced
from plugbay_runner.wire import STACK_SIGNAL, Encoder
from plugbay_runner.wire.codec import NOTIFICATION

# For an ended runner's last answers and output to get through.
_LAST_WORDS_SECONDS: Final = 2.0
_UNHEARD_LINES: Final = 50

log = get_logger(__name__)


@dataclass(frozen=True)
class Facilities:
    home: Home
    launcher: Launcher
    environments: Environments
    permissions: Permissions
    background: Background
    # One order at a time changes a plugin's folder.
    turns: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))


class HostedRunner(asyncio.Protocol):
    _order: Order

    def __init__(self, link: Link, key: int, facilities: Facilities, lifeline: int) -> None:
        self.process: Process | None = None
        self.footprint = Footprint()
        self.memory_limit = 0
        self.tunnel = Tunnel(link, key, self, MAX_BYTES + WINDOW)
        self._facilities = facilities
        self._lifeline = lifeline
        self._incoming: asyncio.Queue[Any] = asyncio.Queue()
        self._preparing = anyio.CancelScope()
        # Whether its end has been decided, so that nothing more is owed to the host.
        self._dismissed = False
        # What it wrote once the host could not hear.
        self._unheard: deque[str] | None = None
        self._wire: asyncio.Transport | None = None
        self._wire_closed = asyncio.Event()
        self._pipes: list[OutputPipe] = []
        # Once the host has sent its file, which it does not for a runner that it only inspects.
        self._config: ConfigCopy | None = None

    async def run(self) -> None:
        """Return once the process is gone, and the host has been told."""
        code = None
        try:
            with ExitStack() as ours:
                if process := await self._start(ours):
                    code = await process.wait()
                    self.process = None
                    log.info(f"The runner of {self._order.plugin_id} has ended", code=code)
                    if self._config:
                        self._config.check(at_end=True)
                    for pipe in self._pipes:
                        await pipe.drain()
                    for text in self._unheard or ():
                        log.info(f"{self._order.plugin_id} wrote, as it unloaded", text=text)
                    with anyio.move_on_after(0 if self._dismissed else _LAST_WORDS_SECONDS):
                        await self._wire_closed.wait()
                        if self._config:
                            await self._config.answered.wait()
        except (PlugbayError, OSError, ValueError) as error:
            self.tunnel.tell(Kind.REFUSED, str(error))
        finally:
            with anyio.move_on_after(0 if self._dismissed else _LAST_WORDS_SECONDS):
                await self.tunnel.emptied.wait()
            self.kill()
            self.tunnel.signal(Kind.EXIT, code)
            self.tunnel.close()

    def unload(self) -> None:
        """The host is out of reach. Have the runner run `on_unload` and end."""
        if not self._dismissed and self.process:
            self._dismissed, self._unheard = True, deque(maxlen=_UNHEARD_LINES)
            self.on_wire(Encoder().encode([NOTIFICATION, "leave", []]))
        else:
            self.kill()

    def kill(self) -> None:
        self._dismissed = True
        self._preparing.cancel()
        if self.process:
            self.process.kill()

    def report(self) -> None:
        if self._config:
            self._config.check()
        if not self.tunnel.backlog:
            self.tunnel.tell(
                Kind.USAGE, Usage.model_validate(self.footprint, from_attributes=True).model_dump()
            )

    async def _start(self, ours: ExitStack) -> Process | None:
        home, environments = self._facilities.home, self._facilities.environments
        with self._preparing:
            self._order = order = Order.model_validate(await self._incoming.get())
            async with self._facilities.turns[order.plugin_id]:
                snapshot = await self._fetch(order)
                environment = await environments.provide(snapshot, self._progress)
                ours.enter_context(environments.holding(environment))
                await self._facilities.permissions.grants.save(order.plugin_id, order.grants)
                policy = await self._facilities.permissions.policy_for(
                    snapshot, environment.path if environment else None
                )
        if self._dismissed:
            return None
        packages = str(environment.path) if environment else None
        launcher, wanted = self._facilities.launcher, start.Order(order.plugin_id, policy)
        if environment and environment.replaces:
            launcher, wanted = Spawner(), wanted._replace(packages=packages)
        self.process = process = await self._launch(launcher, wanted, ours)
        assert process.pid
        offer_to_oom_killer(process.pid)
        self.memory_limit = order.memory_mb << 20
        if self._dismissed:
            process.kill()
        gaps = "; ".join(unenforced(policy))
        started = Started(
            pid=process.pid,
            folder=str(snapshot.folder),
            data_dir=str(home.data_dir(order.plugin_id)),
            temp_dir=str(home.temp_dir(order.plugin_id)),
            packages=packages,
            warnings=[f"Its worker cannot enforce the sandbox's rules on: {gaps}."] if gaps else [],
        )
        self.tunnel.tell(Kind.STARTED, started.model_dump())
        log.info(f"Started a runner of {order.plugin_id}", pid=process.pid)
        self._facilities.background.spawn(
            environments.compile(environment) if environment else environments.collect()
        )
        return process

    async def _fetch(self, order: Order) -> Snapshot:
        # anyio's threads are waited for when cancelled, so none writes on in the next order's turn.
        berth, run = Berth(self._facilities.home, order.plugin_id), anyio.to_thread.run_sync
        wanted = await run(berth.make_way, order)
        self.tunnel.tell(Kind.WANTED, wanted)
        for name in wanted:
            await run(berth.receive, order, name, await self._incoming.get())
        await run(berth.finish, order)
        return await run(take_snapshot, berth.folder)

    async def _launch(self, launcher: Launcher, order: start.Order, ours: ExitStack) -> Process:
        with ExitStack() as theirs:
            wire, self._pipes, descriptors = open_channels(ours, theirs, self._output)
            transport, _ = await asyncio.get_running_loop().create_unix_connection(lambda: self, sock=wire)
            ours.callback(transport.abort)
            return await launcher.launch(descriptors._replace(lifeline=self._lifeline), order)

    def _progress(self, step: str) -> None:
        self.tunnel.tell(Kind.PROGRESS, step)

    def _output(self, level: str, source: str, text: str) -> None:
        if self._unheard is not None:
            self._unheard.append(text)
        elif self.tunnel.backlog < 4 * WINDOW:  # The wire alone never fills that much.
            line = [part.encode(errors="replace").decode() for part in (level, source, text)]
            self.tunnel.tell(Kind.OUTPUT, line)

    # As the tunnel's end

    def on_wire(self, data: bytes) -> None:
        if self._wire and not self._wire.is_closing():
            self._wire.write(data)

    def on_message(self, kind: int, value: Any) -> None:
        if kind == Kind.KILL:
            self.kill()
        elif kind == Kind.STACK:
            with suppress(OSError):
                if self.process and self.process.pid:
                    os.kill(self.process.pid, STACK_SIGNAL)
        elif kind == Kind.CONFIG:
            self._config = self._config or ConfigCopy(
                Berth(self._facilities.home, self._order.plugin_id),
                lambda lineage, edited: self.tunnel.tell(Kind.EDITED, (lineage, edited)),
            )
            with suppress(OSError, PlugbayError):
                self._config.adopt(value)
        else:
            self._incoming.put_nowait(value)

    def on_pressure(self, full: bool) -> None:
        if self._wire and not self._wire.is_closing():
            (self._wire.pause_reading if full else self._wire.resume_reading)()

    # As the protocol of the runner's socket

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wire = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.tunnel.write(data)

    def pause_writing(self) -> None:
        self.tunnel.pause()

    def resume_writing(self) -> None:
        self.tunnel.resume()

    def connection_lost(self, exc: Exception | None) -> None:
        self._wire_closed.set()
        if self.process and not self._dismissed:
            self.process.kill()
