"""The two ways to start a runner on this machine: fork it from a warm server, or start an interpreter."""

import asyncio
import json
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Protocol, Self

import anyio
import anyio.abc
lazy import psutil

from plugbay_host.plugins.system_paths import passed_variables
from plugbay_runner import system
from plugbay_runner.sandbox.warden import REPORT
from plugbay_runner.start import Descriptors, Order

_ORPHAN_POLL = 0.05
# Enough that the fork server finds the next one waiting, and too few to fill its socket.
_LAUNCHES_AT_ONCE = 4


class Process(Protocol):
    @property
    def pid(self) -> int | None:
        """None if it is no process of this machine."""

    def kill(self) -> None:
        """End it now, and whatever it started. It may be gone already."""

    async def wait(self) -> int | None:
        """Return once the process and its descendants are gone, with its exit code if anybody saw it."""


class Launcher(Protocol):
    async def launch(self, descriptors: Descriptors, order: Order) -> Process:
        """Start a confined runner with copies of these descriptors."""


class Launch(Protocol):
    """One runner's start, lacking only its descriptors."""

    async def launch(self, descriptors: Descriptors) -> Process:
        """The descriptors are closed afterwards, so keep copies. Raises OSError or a PlugbayError."""


@dataclass(frozen=True)
class Confined:
    """The launch of a process in the sandbox."""

    launcher: Launcher
    order: Order

    async def launch(self, descriptors: Descriptors) -> Process:
        return await self.launcher.launch(descriptors, self.order)


class Spawner:
    """A fresh interpreter for each runner: slower and larger, but it shares nothing."""

    async def launch(self, descriptors: Descriptors, order: Order) -> Process:
        return await _Warded.start(
            order, lambda channel: _start_python("plugbay_runner", *descriptors, channel)
        )


class ForkServer:
    """Started at once, so that it warms up while the host does; replaced when it is found dead."""

    _server: anyio.abc.Process
    _control: socket.socket

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_LAUNCHES_AT_ONCE)
        self._replacing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop()

    async def launch(self, descriptors: Descriptors, order: Order) -> Process:
        asked = None

        async def fork(channel: int) -> None:
            nonlocal asked
            async with self._replacing:
                socket.send_fds(asked := self._control, [b"\0"], [*descriptors, channel])

        async with self._places:
            try:
                return await _Warded.start(order, fork)
            except ConnectionError:
                async with self._replacing:
                    if self._control is asked:
                        await self._stop()
                        await self._start()
                return await _Warded.start(order, fork)

    async def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._server = await _start_python("plugbay_runner.forkserver", theirs.fileno())

    async def _stop(self) -> None:
        self._control.close()
        if self._server.returncode is None:
            system.kill_group(self._server.pid)
        with anyio.CancelScope(shield=True):
            await self._server.aclose()


@asynccontextmanager
async def open_launcher(kind: Callable[[], str]) -> AsyncIterator[Launcher]:
    """The fork server starts before `kind` is asked. Reading the settings takes half as long as it does."""
    if system.CAN_FORK:
        async with ForkServer() as server:
            if kind() == "fork":
                yield server
                return
    yield Spawner()


@dataclass(frozen=True)
class _Warded:
    """A runner, known through the channel to its warden."""

    pid: int
    _reports: asyncio.StreamReader
    _channel: asyncio.StreamWriter
    # The warden, if it is our own child.
    _warden: anyio.abc.Process | None

    @classmethod
    async def start(cls, order: Order, begin: Callable[[int], Awaitable[anyio.abc.Process | None]]) -> Self:
        ours, theirs = socket.socketpair()
        reports, channel = await asyncio.open_unix_connection(sock=ours)
        try:
            with theirs:
                channel.write(json.dumps(order).encode() + b"\n")
                warden = await begin(theirs.fileno())
            if (pid := await _read_number(reports)) is None:
                raise ConnectionError("its launcher has exited")
        except BaseException:
            channel.close()
            raise
        return cls(pid, reports, channel, warden)

    def kill(self) -> None:
        system.kill_group(self.pid)

    async def wait(self) -> int | None:
        try:
            code = await _read_number(self._reports)
        finally:
            self._channel.close()
        if self._warden:
            await self._warden.aclose()
        # If the warden was killed, the runner lives on as nobody's child.
        while code is None and _is_alive(self.pid):
            await asyncio.sleep(_ORPHAN_POLL)
        return code


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def _read_number(reports: asyncio.StreamReader) -> int | None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        return int(REPORT.unpack(await reports.readexactly(REPORT.size))[0])
    return None


async def _start_python(module: str, *descriptors: int) -> anyio.abc.Process:
    return await anyio.open_process(
        [sys.executable, "-P", "-X", "utf8", "-m", module, *map(str, descriptors)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=None,
        env=passed_variables(),
        pass_fds=descriptors,
        # Ctrl-C is for the host, which then stops the plugins in order.
        start_new_session=True,
    )
