"""The two ways to start a runner on this machine: fork it from a warm server, or start an interpreter."""

import asyncio
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Protocol, Self

import anyio
import anyio.abc

from plugbay_runner import system
from plugbay_runner.process import Descriptors

_REPORT = struct.Struct("i")
_ORPHAN_POLL = 0.05

# A runner sees nothing else of the host's environment, where tokens and keys tend to live.
_PASSED_VARIABLES = frozenset(
    {"PATH", "TZ", "TZDIR", "LANG", "LANGUAGE", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH"}
    | {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}
    | {"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}
)


class Process(Protocol):
    @property
    def pid(self) -> int: ...

    async def wait(self) -> int | None:
        """Return once the process is gone, with its exit code if anybody saw it."""


class Launcher(Protocol):
    async def launch(self, descriptors: Descriptors) -> Process:
        """Start a runner with copies of these descriptors."""


class Spawner:
    """A fresh interpreter for each runner: slower and larger, but it shares nothing."""

    def __init__(self, packages: Path | None = None) -> None:
        """The runner takes its own libraries from `packages`, if they are there."""
        self._arguments = [str(packages)] if packages else []

    async def launch(self, descriptors: Descriptors) -> Process:
        return await _start_python("plugbay_runner", descriptors, *self._arguments)


class ForkServer:
    """Started at once, so that it warms up while the host does; replaced when it is found dead."""

    _server: anyio.abc.Process
    _control: socket.socket

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop()

    async def launch(self, descriptors: Descriptors) -> Process:
        async with self._turn:
            try:
                return await self._fork(descriptors)
            except ConnectionError:
                await self._stop()
                await self._start()
                return await self._fork(descriptors)

    async def _fork(self, descriptors: Descriptors) -> "_Forked":
        report, theirs = os.pipe()
        try:
            try:
                socket.send_fds(self._control, [b"\0"], [*descriptors, theirs])
            finally:
                os.close(theirs)
            pid = await _read_number(report)
            if pid is None:
                raise ConnectionError("the fork server has exited")
        except BaseException:
            os.close(report)
            raise
        return _Forked(pid, report)

    async def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._server = await _start_python("plugbay_runner.forkserver", [theirs.fileno()])

    async def _stop(self) -> None:
        self._control.close()
        if self._server.returncode is None:
            system.kill_group(self._server.pid)
        with anyio.CancelScope(shield=True):
            await self._server.aclose()


def open_launcher(kind: str) -> AbstractAsyncContextManager[Launcher]:
    return ForkServer() if kind == "fork" and system.CAN_FORK else nullcontext(Spawner())


class _Forked:
    def __init__(self, pid: int, report: int) -> None:
        self.pid = pid
        self._report = report

    async def wait(self) -> int | None:
        try:
            code = await _read_number(self._report)
        finally:
            os.close(self._report)
        # If the fork server died first, the runner lives on as nobody's child.
        while code is None and _is_alive(self.pid):
            await asyncio.sleep(_ORPHAN_POLL)
        return code


def _is_alive(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def _read_number(pipe: int) -> int | None:
    await anyio.wait_readable(pipe)
    data = os.read(pipe, _REPORT.size)
    return int(_REPORT.unpack(data)[0]) if data else None


async def _start_python(module: str, descriptors: Sequence[int], *arguments: str) -> anyio.abc.Process:
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.upper() in _PASSED_VARIABLES or name.startswith("LC_")
    }
    return await anyio.open_process(
        [sys.executable, "-P", "-X", "utf8", "-m", module, *map(str, descriptors), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=None,
        env=environment,
        pass_fds=descriptors,
        # Ctrl-C is for the host, which then stops the plugins in order.
        start_new_session=True,
    )
