"""One Chromium: started on demand, kept warm, closed when idle, replaced when it dies.

It has no network of its own, so no feature of a page can open a socket. Whatever a page loads, the host
fetches for it. Playwright's driver ends the browser when its pipe to the host closes, however the host ends.
"""

import asyncio
import importlib
import os
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.runtime.background import Background
from plugbay_host.settings.services import RenderSettings

if TYPE_CHECKING:
    from playwright import async_api as playwright

_PROGRAMS = (
    "chromium-headless-shell",  # The quickest: it builds no browser window around each page.
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
)
_FLAGS = (
    # No name or address resolves, and everything is sent to a proxy that does not resolve either.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--proxy-server=http://offline.invalid",
    "--proxy-bypass-list=<-loopback>",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-gpu",
    "--js-flags=--max-old-space-size=512",
)
_ENVIRONMENT = ("PATH", "HOME", "LANG", "LC_", "TZ", "TMPDIR", "XDG_", "FONTCONFIG_")
_CLOSE_SECONDS = 5.0


class Browser:
    def __init__(self, settings: RenderSettings, background: Background) -> None:
        self._settings = settings
        self._background = background
        self._driver: playwright.Playwright | None = None
        self._chromium: playwright.Browser | None = None
        self._changing = asyncio.Lock()
        self._users = 0
        self._closed = False
        self._idle_timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def context(self, **options: Any) -> AsyncIterator[playwright.BrowserContext]:
        """A fresh profile: no cookie, cache or storage passes from one use to the next."""
        self._users += 1
        try:
            context = await self._new_context(options)
            try:
                yield context
            finally:
                with anyio.move_on_after(_CLOSE_SECONDS, shield=True) as closing, suppress(Exception):
                    await context.close()
                if closing.cancelled_caught:
                    self._background.spawn(self._stop_if(lambda: context.browser is self._chromium))
        finally:
            self._users -= 1
            self._cancel_idle_timer()
            self._idle_timer = asyncio.get_running_loop().call_later(self._settings.idle_timeout, self._idle)

    async def close(self) -> None:
        self._closed = True
        self._cancel_idle_timer()
        await self._stop_if(lambda: True)

    def _idle(self) -> None:
        if not self._closed:
            self._background.spawn(self._stop_if(lambda: not self._users))

    async def _stop_if(self, still_due: Callable[[], bool]) -> None:
        async with self._changing:
            if still_due():
                await self._stop()

    def _cancel_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    async def _new_context(self, options: dict[str, Any]) -> playwright.BrowserContext:
        async with self._changing:
            if self._closed:
                raise PlugbayError("The host is stopping, and renders nothing more.")
            if self._chromium:
                # A dead browser or driver shows no sooner than here, and raises no one type.
                with anyio.move_on_after(_CLOSE_SECONDS), suppress(Exception):
                    return await self._chromium.new_context(**options)
            await self._stop()
            # Half started, it would be a process that nobody knows of.
            with anyio.CancelScope(shield=True):
                chromium = self._chromium = await self._start()
            return await chromium.new_context(**options)

    async def _start(self) -> playwright.Browser:
        try:
            await anyio.to_thread.run_sync(importlib.import_module, "playwright.async_api")
        except ImportError:
            raise PlugbayError("Rendering needs Playwright. Run `pip install playwright`.") from None
        from playwright.async_api import Error, async_playwright

        program = self._find_program()
        self._driver = await async_playwright().start()
        try:
            return await self._driver.chromium.launch(
                executable_path=program,
                args=_FLAGS,
                env={name: value for name, value in os.environ.items() if name.startswith(_ENVIRONMENT)},
                chromium_sandbox=self._settings.sandbox and os.geteuid() != 0,
                handle_sigint=False,
                timeout=30_000,
            )
        except Error as error:
            await self._stop()
            raise PlugbayError(
                f"{program} did not start: {error.message.splitlines()[0]}. Check that it runs; where the "
                "system forbids its sandbox, as containers do, set render.sandbox = false in plugbay.toml."
            ) from None

    def _find_program(self) -> str:
        names = [self._settings.chromium] if self._settings.chromium else _PROGRAMS
        if found := next(filter(None, map(shutil.which, names)), None):
            return found
        raise PlugbayError(
            f"Rendering needs Chromium, and there is no program {names[0]!r}. Install it "
            "(apt install chromium-headless-shell), or set render.chromium in plugbay.toml to its path."
        )

    async def _stop(self) -> None:
        driver, self._driver, self._chromium = self._driver, None, None
        if driver:
            with anyio.move_on_after(4 * _CLOSE_SECONDS, shield=True), suppress(Exception):
                await driver.stop()
