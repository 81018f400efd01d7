"""The only way into a container that publishes no port: a nameless Unix socket, served by `relay.py`."""

import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import anyio

from plugbay_host.errors import PlugbayError

_RELAY: Final = (sys.executable, "-I", "-S", Path(__file__).with_name("relay.py"))


@asynccontextmanager
async def tunnel(pid: int, port: int) -> AsyncIterator[str]:
    """A socket's path, good in this process only, that leads to a port in the network of process `pid`."""
    # An ordinary user has the right to enter that network only within the container's user namespace.
    as_its_user = ("--user", "--preserve-credentials") if os.geteuid() else ()
    with socket.socket(socket.AF_UNIX) as listener, _bound_without_name(listener) as path:
        listener.listen(socket.SOMAXCONN)
        descriptor = listener.fileno()
        async with await anyio.open_process(
            ["nsenter", f"--target={pid}", *as_its_user, "--net", *_RELAY, str(descriptor), str(port)],
            stderr=subprocess.STDOUT,
            pass_fds=[descriptor],
            start_new_session=True,
        ) as relay:
            listener.close()  # So that a connection fails at once if the relay has died.
            assert relay.stdout is not None
            if (said := await anext(relay.stdout, b"")) != b"ready":
                raise PlugbayError(f"its network cannot be entered ({said.decode(errors='replace').strip()})")
            yield path


@contextmanager
def _bound_without_name(listener: socket.socket) -> Iterator[str]:
    """Before Linux 7.1, the sandbox does not keep a plugin from a socket that has a name."""
    with TemporaryDirectory() as folder, ExitStack() as opened:
        opened.callback(os.close, parent := os.open(folder, os.O_PATH))
        name = f"/proc/self/fd/{parent}/socket"  # Short, however long TMPDIR is.
        listener.bind(name)
        handle = os.open(name, os.O_PATH)
    try:
        yield f"/proc/self/fd/{handle}"
    finally:
        os.close(handle)
