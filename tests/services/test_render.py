"""`ctx.render`, on a real Chromium."""

import asyncio
import json
import socket
import sys
from functools import partial

import psutil
import pytest
from aiohttp import web

from command_line import running
from kit import command_of, eventually, is_alive, log_text, need

CARD = '<div id="card" style="width: 120px; height: 40px">你好</div>'


@pytest.fixture
def configure(plugins):
    need("chromium")
    # Containers forbid Chromium's sandbox.
    return lambda more="": plugins.settings(f"[render]\nsandbox = false\n{more}")


def browser_processes(parent=None):
    """Playwright's driver and everything under it, oldest first."""
    drivers = [child for child in psutil.Process(parent).children() if "run-driver" in command_of(child)]
    return [each for driver in drivers for each in (driver, *driver.children(recursive=True))]


def size(picture):
    return picture.get("error") or (picture["width"], picture["height"])


async def test_pictures_are_bounded_and_the_browser_is_kept_and_replaced(configure, plugin, run):
    configure("max_megapixels = 10")
    await run()
    render = partial(plugin.ctx, "render.html2png")
    assert not browser_processes()

    assert size(await render(CARD, selector="#card")) == (240, 80)
    first = browser_processes()[:2]
    tall = '<body style="margin: 0"><div style="height: 900px"></div>' + CARD
    assert size(await render(tall, full_page=True, viewport={"width": 300}, device_scale_factor=0)) == (
        300,
        940,
    )
    assert "max_megapixels" in size(await render('<p style="height: 90000px">'))
    assert "Timeout" in size(await render(CARD, selector="#absent", render_timeout_ms=300))
    assert "Timeout" in size(await render("<script>for (;;);</script>", render_timeout_ms=300))
    assert browser_processes()[:2] == first

    first[1].kill()
    assert size(await render(tall, selector="#card")) == (240, 80)
    last = browser_processes()
    await run()
    await eventually(lambda: not any(is_alive(process.pid) for process in first + last))


async def test_a_page_reaches_no_file_and_no_private_address(configure, plugin, run, serve, tmp_path):
    asked = []

    async def outside(request):
        asked.append(request.path)
        if "to" in request.query:
            raise web.HTTPFound(request.query["to"])
        return web.Response(text="#card { width: 200px !important }", content_type="text/css")

    public = await serve(outside, "127.0.0.2")
    (sheet := tmp_path / "secret.css").write_text("#card { height: 99px !important }")
    configure('[network]\nallow_private = ["127.0.0.2/32"]')
    host = await run()
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        inside, stun = (f"127.0.0.1:{each.getsockname()[1]}" for each in (tcp, udp))
        page = f"""{CARD}
        <link rel=stylesheet href="{public}/a?to=/card.css"><link rel=stylesheet href="{sheet.as_uri()}">
        <link rel=preconnect href="http://{inside}"><link rel=prefetch href="http://{inside}/prefetch">
        <img src="http://{inside}/img"><img src="{public}/b?to=http://{inside}/redirected">
        <iframe src="http://{inside.replace("127.0.0.1", "localhost")}/frame"></iframe>
        <script>
        const knock = () => Promise.all([
            fetch("http://{inside}/fetch").catch(() => {{}}),
            new Promise(failed => new WebSocket("ws://{inside}/").onerror = failed),
        ]);
        const source = new Blob([`(${{knock}})().then(() => postMessage(1))`]);
        const worker = new Worker(URL.createObjectURL(source));
        const peer = new RTCPeerConnection({{iceServers: [
            {{urls: "stun:{stun}"}}, {{urls: "turn:{inside}?transport=tcp", username: "a", credential: "b"}},
        ]}});
        peer.createDataChannel("x");
        navigator.sendBeacon("http://{inside}/beacon");
        window.open("http://{inside}/popup");
        Promise.all([knock(), new Promise(done => worker.onmessage = done), peer.setLocalDescription()])
            .then(() => document.body.classList.add("tried"));
        </script>"""
        render = partial(plugin.ctx, "render.html2png", page, selector="#card", wait_for_selector=".tried")

        assert size(await render()) == (240, 80)
        assert not asked
        assert size(await render(allow_network=True)) == (400, 80)
        for listener, take in ((tcp, tcp.accept), (udp, partial(udp.recv, 1))):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                take()
    assert sorted(asked) == ["/a", "/b", "/card.css"]
    assert "needs allow_network=True" in log_text(host, plugin.id)
    assert "not a public address" in log_text(host, plugin.id)


async def test_an_idle_browser_is_closed(configure, plugin, run):
    configure("idle_timeout = 0.01")
    await run()
    pictures = await asyncio.gather(
        *(plugin.ctx("render.html2png", CARD, selector="#card") for _ in range(3))
    )

    assert [size(picture) for picture in pictures] == [(240, 80)] * 3
    await eventually(lambda: not browser_processes())


async def test_the_browser_ends_with_a_killed_host(configure, plugins, plugin):
    configure()
    with running(plugins.home) as daemon:
        daemon(
            "call", plugin.id, "ctx", json.dumps({"name": "render.html2png", "args": [CARD], "kwargs": {}})
        )
        started = browser_processes(daemon.process.pid)
        daemon.process.kill()

        assert len(started) > 2
        await eventually(lambda: not any(is_alive(process.pid) for process in started))


async def test_what_is_missing_is_named(plugins, plugin, run, monkeypatch):
    plugins.settings('[render]\nchromium = "/absent/chrome"')
    await run()

    assert "no program '/absent/chrome'" in size(await plugin.ctx("render.html2png", CARD))
    monkeypatch.setitem(sys.modules, "playwright.async_api", None)
    assert "pip install playwright" in size(await plugin.ctx("render.html2png", CARD))
