"""Serves the API and tells clients where to find it."""

import json
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio
import uvicorn

from plugbay_host.files import write_atomically
from plugbay_host.host import Host
from plugbay_host.operations.series import Charts
from plugbay_host.web.app import create_app
from plugbay_host.web.credentials import Credentials

GRACE_SECONDS = 5
# Longer than clients keep an idle connection: 5 s in httpx, 60 s in nginx. A request on one that is just
# being closed is lost.
KEEP_ALIVE_SECONDS = 75


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to whoever owns the process."""
        yield


@asynccontextmanager
async def serving(
    host: Host, listener: socket.socket, show_link: Callable[[str], object] | None = None
) -> AsyncIterator[str]:
    """Serve at the URL yielded, which daemon.json holds meanwhile together with a fresh token."""
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    credentials, charts, closing = Credentials(host.home), Charts(host.fleet.plugins), anyio.Event()
    config = uvicorn.Config(
        create_app(host, credentials, charts, closing),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = _Server(config)
    address = {"url": url, "token": credentials.daemon_token}
    write_atomically(host.home.daemon_file, json.dumps(address).encode(), mode=0o600)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(server.serve, [listener])
        tasks.start_soon(charts.run, closing)
        try:
            if show_link:
                show_link(credentials.login_link(url))
            yield url
        finally:
            host.home.daemon_file.unlink(missing_ok=True)
            closing.set()
            server.should_exit = True
