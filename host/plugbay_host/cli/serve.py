"""The daemon's life: the host, then its API, until a signal or the end of the chat."""

import signal
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskStatus

from plugbay_host.collector import collector_paused, tune_collector
from plugbay_host.errors import PlugbayError
from plugbay_host.home import Home
from plugbay_host.host import Host
from plugbay_host.logs import get_logger
from plugbay_host.runtime.launchers import open_launcher
from plugbay_host.web.listener import listen_on
lazy from plugbay_host.settings import load_settings
lazy from plugbay_host.web.server import serving

Beside = Callable[[Host], Coroutine[Any, Any, None]]
Overrides = dict[str, Any] | None

log = get_logger(__name__)


def serve(
    home: Path, port: int, *, chat: bool, beside: Beside | None = None, cluster: Overrides = None
) -> int:
    """Returns the exit status. `beside` runs for as long as the host is up."""
    daemon = _Daemon(home, port, chat, beside, cluster)
    try:
        anyio.run(daemon.run, backend_options={"use_uvloop": True})
    except* PlugbayError as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None
    return daemon.exit_status


class _Daemon:
    def __init__(self, home: Path, port: int, chat: bool, beside: Beside | None, cluster: Overrides) -> None:
        self._home, self._port, self._chat, self._beside = home, port, chat, beside
        self._cluster = cluster
        self.exit_status = 0

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            # A signal cancels the innermost step, so a host that is up unloads its plugins in good order.
            self._interruptible = tasks.cancel_scope
            await tasks.start(self._watch_signals, tasks.cancel_scope)
            with listen_on(self._port) as listener:
                async with self._host() as host, serving(host, listener, self._show_link) as url:
                    up = [status.state == "serving" for status in host.status().values()]
                    if not up:
                        log.warning(
                            f"No plugins yet in {host.home.plugins}. Add one, or name another --home."
                        )
                    log.info(f"Ready: {sum(up)} of {len(up)} plugins serving", url=url)
                    await self._stay_up(host)
                    log.info("Stopping")
            tasks.cancel_scope.cancel()

    @asynccontextmanager
    async def _host(self) -> AsyncIterator[Host]:
        """The fork server starts first, and warms up while this process imports."""
        async with AsyncExitStack() as stack:
            with collector_paused():
                launcher = await stack.enter_async_context(
                    open_launcher(lambda: load_settings(Home(self._home)).runtime.launcher)
                )
                for module in ("plugbay_host.parts", "plugbay_host.web.server"):
                    import_module(module)
                tune_collector()
            yield await stack.enter_async_context(Host(self._home, cluster=self._cluster, launcher=launcher))

    async def _stay_up(self, host: Host) -> None:
        async with anyio.create_task_group() as tasks:
            self._interruptible = tasks.cancel_scope
            if self._beside:
                tasks.start_soon(self._beside, host)
            await (self._chat_in_terminal() if self._chat else anyio.sleep_forever())
            tasks.cancel_scope.cancel()

    def _show_link(self, link: str) -> None:
        # Not through the log, which is kept and passed on. A piped chat's output is only the replies.
        if not self._chat or sys.stdout.isatty():
            print(f"Console: {link}", flush=True)

    async def _watch_signals(self, everything: anyio.CancelScope, *, task_status: TaskStatus[None]) -> None:
        # A closed terminal stops the host in good order too, unless it runs under nohup.
        hangup = () if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else (signal.SIGHUP,)
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals:
            task_status.started()
            async for _ in signals:
                self._interruptible.cancel()
                self._interruptible = everything

    async def _chat_in_terminal(self) -> None:
        # In a process of its own the chat can block on the keyboard, with line editing, and still be ended.
        command = [sys.executable, "-P", "-m", "plugbay_host.cli", "chat", "--home", str(self._home)]
        process = await anyio.open_process(command, stdin=None, stdout=None, stderr=None)
        try:
            self.exit_status = await process.wait()
        finally:
            with anyio.CancelScope(shield=True), suppress(ProcessLookupError):
                process.terminate()
                await process.wait()
