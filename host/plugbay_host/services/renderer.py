"""HTML to PNG, bounded in pages, pixels, downloads and time."""

import asyncio
import math
import struct
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import anyio

from plugbay_host.errors import PlugbayError
from plugbay_host.public_http import FetchFailed, Networks, fetch_public
from plugbay_host.services.browser import Browser
from plugbay_host.settings.services import RenderSettings
from plugbay_sdk.capabilities.render import RenderHtml2png

if TYPE_CHECKING:
    from playwright import async_api as playwright

MAX_HTML_CHARACTERS = 32 << 20
MAX_PNG_BYTES = 32 << 20
MAX_REQUESTS = 500
MAX_DOWNLOAD_BYTES = 128 << 20
DOWNLOADS_AT_ONCE = 6

_STEP_MS = 15_000
_LOAD_STATES = ("commit", "domcontentloaded", "load", "networkidle")
_ELEMENT_BOX = """element => {
    const box = element.getBoundingClientRect();
    return [box.left + scrollX, box.top + scrollY, box.right + scrollX, box.bottom + scrollY];
}"""
_PAGE_BOX = """() => {
    const parts = [document.documentElement, document.body].filter(Boolean);
    const most = (key, least) => Math.max(least, ...parts.map(part => part[key]));
    return [0, 0, most("scrollWidth", innerWidth), most("scrollHeight", innerHeight)];
}"""


class Picture(NamedTuple):
    png: bytes
    width: int
    height: int
    milliseconds: int


class Renderer:
    def __init__(self, settings: RenderSettings, browser: Browser, also_allow: Networks) -> None:
        self._also_allow = also_allow
        self._settings = settings
        self._browser = browser
        self._pages = asyncio.Semaphore(settings.max_pages)
        self._shares: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(math.ceil(settings.max_pages / 2))
        )

    async def render(self, call: RenderHtml2png, plugin_id: str, warn: Callable[[str], None]) -> Picture:
        """`warn` hears of the first resource that the page did not get."""
        if not call.html.strip() or len(call.html) > MAX_HTML_CHARACTERS:
            raise PlugbayError(f"`html` must hold 1 to {MAX_HTML_CHARACTERS:,} characters.")
        started = time.monotonic()
        viewport = {"width": 900, "height": 500} | {k: v for k, v in (call.viewport or {}).items() if v > 0}
        scale = max(1.0, call.device_scale_factor)
        self._check_size("viewport", viewport["width"] * scale, viewport["height"] * scale)
        loader = _Loader(call.allow_network, self._also_allow)
        with anyio.move_on_after(self._settings.timeout) as deadline:
            async with self._shares[plugin_id], self._pages:
                png = await self._in_new_page(call, viewport, scale, loader)
        if deadline.cancelled_caught:
            raise PlugbayError(f"The page was not done within {self._settings.timeout:g} s (render.timeout).")
        if loader.first_problem:
            warn(loader.first_problem)
        if len(png) > MAX_PNG_BYTES:
            raise PlugbayError(f"The PNG is over {MAX_PNG_BYTES >> 20} MiB. Lower `device_scale_factor`.")
        width, height = struct.unpack_from(">II", png, 16)
        return Picture(png, width, height, round((time.monotonic() - started) * 1000))

    async def _in_new_page(
        self, call: RenderHtml2png, viewport: dict[str, int], scale: float, loader: _Loader
    ) -> bytes:
        async with self._browser.context(
            viewport={side: viewport[side] for side in ("width", "height")},
            device_scale_factor=scale,
            locale="zh-CN",
            service_workers="block",
            accept_downloads=False,
        ) as context:
            from playwright.async_api import Error

            try:
                context.set_default_timeout(
                    call.render_timeout_ms if call.render_timeout_ms > 0 else _STEP_MS
                )
                await context.route("**/*", loader.serve)
                page = await context.new_page()
                context.on("page", _close_popup)
                return await self._capture(page, call, scale)
            except Error as error:
                raise PlugbayError(f"The page was not rendered. {error.message[:500]}") from None
            finally:
                loader.stop()

    async def _capture(self, page: playwright.Page, call: RenderHtml2png, scale: float) -> bytes:
        load_state: Any = call.wait_until if call.wait_until in _LOAD_STATES else "load"
        await page.set_content(call.html, wait_until=load_state)
        if call.wait_for_selector:
            await page.locator(call.wait_for_selector).first.wait_for(state="attached")
        await anyio.sleep(max(0, call.wait_for_timeout_ms) / 1000)
        selector = call.selector.strip() or "body"
        if call.full_page and selector == "body":
            box = await page.evaluate(_PAGE_BOX)
        else:
            element = page.locator(selector).first
            await element.wait_for(state="visible")
            box = await element.evaluate(_ELEMENT_BOX)
        left, top = (math.floor(edge + 0.001) for edge in box[:2])
        width, height = math.ceil(box[2] - 0.001) - left, math.ceil(box[3] - 0.001) - top
        self._check_size("picture", width * scale, height * scale)
        # Always a clip, so that a page which grows after it was measured stays within the limit.
        return await page.screenshot(
            clip={"x": left, "y": top, "width": width, "height": height},
            full_page=True,
            omit_background=call.omit_background,
        )

    def _check_size(self, what: str, width: float, height: float) -> None:
        if width * height > self._settings.max_megapixels * 1_000_000:
            raise PlugbayError(
                f"The {what} would be {width:.0f}×{height:.0f}, over {self._settings.max_megapixels} million "
                "pixels (render.max_megapixels). Make it smaller, or lower `device_scale_factor`."
            )


class _Loader:
    """Answers one page's requests."""

    def __init__(self, allow_network: bool, also_allow: Networks) -> None:
        self.first_problem = ""
        self._allow_network = allow_network
        self._also_allow = also_allow
        self._requests = 0
        self._bytes = 0
        self._turns = asyncio.Semaphore(DOWNLOADS_AT_ONCE)
        self._running: set[anyio.CancelScope] = set()

    async def serve(self, route: playwright.Route) -> None:
        # The page may be gone by the time there is an answer.
        with suppress(Exception), anyio.CancelScope() as scope:
            self._running.add(scope)
            try:
                await self._fulfil(route)
            except FetchFailed as error:
                self.first_problem = self.first_problem or f"A page was rendered without a resource. {error}"
                await route.abort("blockedbyclient")
            finally:
                self._running.discard(scope)

    def stop(self) -> None:
        self._allow_network = False
        for scope in self._running:
            scope.cancel()

    async def _fulfil(self, route: playwright.Route) -> None:
        request = route.request
        if not self._allow_network:
            raise FetchFailed(f"{request.url[:200]} needs allow_network=True, or a data: URL.")
        async with self._turns:
            self._requests += 1
            if self._requests > MAX_REQUESTS or self._bytes > MAX_DOWNLOAD_BYTES:
                raise FetchFailed(
                    f"A page loads at most {MAX_REQUESTS} files, {MAX_DOWNLOAD_BYTES >> 20} MiB."
                )
            answer = await fetch_public(
                request.url,
                method=request.method,
                headers=request.headers,
                body=request.post_data_buffer,
                also_allow=self._also_allow,
            )
            self._bytes += len(answer.body)
        await route.fulfill(status=answer.status, headers=answer.headers, body=answer.body)


async def _close_popup(page: playwright.Page) -> None:
    with suppress(Exception):
        await page.close()
